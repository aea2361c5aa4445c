package fakeaws

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"
)

const timeLayout = "2006-01-02T15:04:05.000Z"

// dialect writes the SDK's output structs as one service's XML.
type dialect struct {
	// reply and failure wrap a body; reply is given the action too.
	reply, failure string
	item           string
	element        func(owner, field string) string
}

var iamDialect = dialect{
	reply:   "<%[1]sResponse><%[1]sResult>%[2]s</%[1]sResult></%[1]sResponse>",
	failure: "<ErrorResponse>%s</ErrorResponse>",
	item:    "member",
	element: func(_, field string) string { return field },
}

var ec2Dialect = dialect{
	reply:   "<%[1]sResponse>%[2]s</%[1]sResponse>",
	failure: "<Response><Errors>%s</Errors></Response>",
	item:    "item",
	element: func(owner, field string) string {
		return cmp.Or(ec2Elements[owner+"."+field], ec2Elements[field], strings.ToLower(field[:1])+field[1:])
	},
}

// ec2Elements lists the fields whose element is not simply their name.
var ec2Elements = map[string]string{
	"CapacityReservations":        "capacityReservationSet",
	"CreateFleetOutput.Instances": "fleetInstanceSet",
	"EbsCards":                    "ebsCardSet",
	"Errors":                      "errorSet",
	"Image.OwnerId":               "imageOwnerId",
	"Image.State":                 "imageState",
	"Images":                      "imagesSet",
	"Instance.SecurityGroups":     "groupSet",
	"Instance.State":              "instanceState",
	"InstanceStatus.Events":       "eventsSet",
	"InstanceStatuses":            "instanceStatusSet",
	"InstanceTypeOfferings":       "instanceTypeOfferingSet",
	"InstanceTypes":               "instanceTypeSet",
	"NetworkInterfaces":           "networkInterfaceSet",
	"Reservation.Instances":       "instancesSet",
	"Reservations":                "reservationSet",
	"DescribeReservedInstancesOutput.ReservedInstances": "reservedInstancesSet",
	"SecurityGroups":       "securityGroupInfo",
	"SpotPlacementScores":  "spotPlacementScoreSet",
	"SpotPriceHistory":     "spotPriceHistorySet",
	"Subnets":              "subnetSet",
	"Tags":                 "tagSet",
	"TerminatingInstances": "instancesSet",
	"Workloads":            "workloadSet",
}

func (d dialect) writeReply(w http.ResponseWriter, action string, reply any) {
	var body bytes.Buffer
	d.content(&body, reflect.ValueOf(reply))
	w.Header().Set("Content-Type", "text/xml")
	fmt.Fprintf(w, d.reply, action, body.Bytes())
}

func (d dialect) writeError(w http.ResponseWriter, e *apiError) {
	var body bytes.Buffer
	iamDialect.write(&body, "Error", reflect.ValueOf(struct{ Code, Message string }{e.code, e.message}))
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(e.status)
	fmt.Fprintf(w, d.failure, body.Bytes())
}

func (d dialect) write(b *bytes.Buffer, element string, v reflect.Value) {
	b.WriteString("<" + element + ">")
	d.content(b, v)
	b.WriteString("</" + element + ">")
}

func (d dialect) content(b *bytes.Buffer, v reflect.Value) {
	v = reflect.Indirect(v)
	if t, ok := reflect.TypeAssert[time.Time](v); ok {
		b.WriteString(t.UTC().Format(timeLayout))
		return
	}
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && !value.IsZero() {
				d.write(b, d.element(v.Type().Name(), field.Name), value)
			}
		}
	case reflect.Slice:
		item := d.item
		if v.Type().Elem().Name() == "InferenceDeviceInfo" { // the one exception in EC2
			item = "member"
		}
		for i := range v.Len() {
			d.write(b, item, v.Index(i))
		}
	default:
		_ = xml.EscapeText(b, fmt.Append(nil, v.Interface())) // a Buffer cannot fail
	}
}
