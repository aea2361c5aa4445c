package fakeaws

import (
	"encoding/json"
	"time"

	"github.com/samber/lo"
)

// eventKind is how EventBridge names an event.
type eventKind struct {
	Source     string `json:"source"`
	DetailType string `json:"detail-type"`
}

var (
	interruptionEvent = eventKind{"aws.ec2", "EC2 Spot Instance Interruption Warning"}
	rebalanceEvent    = eventKind{"aws.ec2", "EC2 Instance Rebalance Recommendation"}
	stateChangeEvent  = eventKind{"aws.ec2", "EC2 Instance State-change Notification"}
	reservationEvent  = eventKind{"aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning"}
	healthEvent       = eventKind{"aws.health", "AWS Health Event"}
)

type event struct {
	eventKind
	Version   string      `json:"version"`
	ID        string      `json:"id"`
	Account   string      `json:"account"`
	Time      time.Time   `json:"time"`
	Region    string      `json:"region"`
	Resources []string    `json:"resources"`
	Detail    eventDetail `json:"detail"`
}

// eventDetail has the fields of every kind of event.
type eventDetail struct {
	StartTime  string        `json:"startTime,omitempty"`
	InstanceID string        `json:"instance-id,omitempty"`
	Action     string        `json:"instance-action,omitempty"`
	State      string        `json:"state,omitempty"`
	Service    string        `json:"service,omitempty"`
	Category   string        `json:"eventTypeCategory,omitempty"`
	Entities   []eventEntity `json:"affectedEntities,omitempty"`
}

type eventEntity struct {
	Value string `json:"entityValue"`
}

// emit puts an event on the queue, as Karpenter's EventBridge rules would.
func (c *Cloud) emit(kind eventKind, at time.Time, detail eventDetail) {
	region := c.opts.Catalog.Region
	resource := "arn:aws:ec2:" + region + ":" + account + ":instance/" + detail.InstanceID
	if len(detail.Entities) > 0 {
		resource = detail.Entities[0].Value
	}
	c.enqueue(string(lo.Must(json.Marshal(event{
		eventKind: kind, Version: "0", ID: c.newID("event"), Account: account, Time: at.Truncate(time.Second),
		Region: region, Resources: []string{resource}, Detail: detail,
	}))))
}
