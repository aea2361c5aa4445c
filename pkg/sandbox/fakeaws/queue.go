package fakeaws

import (
	"cmp"
	"context"
	"crypto/md5"
	"fmt"
	"net/http"
	"path"
	"slices"
	"time"

	"github.com/samber/lo"
	"k8s.io/apimachinery/pkg/util/wait"
)

// QueueName names the account's one SQS queue, which gets every event about its instances.
const QueueName = "interruptions"

const (
	defaultVisibilitySeconds = 30
	longPollInterval         = 20 * time.Millisecond
)

// QueueFaults are what a standard queue may do to messages. The zero value is none.
type QueueFaults struct {
	// Duplicate, Drop and Delay apply to the messages that are sent from now on.
	Duplicate, Drop bool
	Delay           time.Duration
	// Reorder hands out the newest visible message first.
	Reorder bool
}

type message struct {
	ID            string `json:"MessageId"`
	Body          string
	MD5OfBody     string
	ReceiptHandle string
	visibleAt     time.Time
}

type receiveReply struct {
	Messages []message `json:",omitempty"`
}

type queueURLReply struct {
	URL string `json:"QueueUrl"`
}

// SetQueueFaults replaces the queue's faults.
func (c *Cloud) SetQueueFaults(to QueueFaults) {
	c.inject(func(f *faults) { f.queue = to })
}

// SendMessage puts any text on the queue.
func (c *Cloud) SendMessage(body string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.enqueue(body)
}

// QueueLength counts the messages that have not been deleted, visible or not.
func (c *Cloud) QueueLength() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.queue)
}

func (c *Cloud) enqueue(body string) {
	f := c.faults.queue
	if f.Drop {
		return
	}
	m := message{ID: c.newID("message"), Body: body, MD5OfBody: fmt.Sprintf("%x", md5.Sum([]byte(body))), visibleAt: c.now().Add(f.Delay)}
	c.queue = append(c.queue, &m)
	if f.Duplicate {
		c.queue = append(c.queue, new(m))
	}
}

func checkQueue(nameOrURL string) error {
	if path.Base(nameOrURL) != QueueName {
		return refuse("QueueDoesNotExist", "there is no queue %q; the sandbox's is named %q", nameOrURL, QueueName)
	}
	return nil
}

func getQueueURL(r *http.Request, name string) (queueURLReply, error) {
	return queueURLReply{"http://" + path.Join(r.Host, account, QueueName)}, checkQueue(name)
}

// awaitMessages is the long poll. It lasts real seconds, whatever the Cloud's clock says.
func (c *Cloud) awaitMessages(ctx context.Context, in jsonRequest) receiveReply {
	var reply receiveReply
	_ = wait.PollUntilContextTimeout(ctx, longPollInterval, time.Duration(in.WaitTimeSeconds)*time.Second, true, func(context.Context) (bool, error) {
		reply.Messages = c.receive(in)
		return len(reply.Messages) > 0, nil
	}) // running out of time gives an empty reply
	return reply
}

func (c *Cloud) receive(in jsonRequest) []message {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.now()
	visible := lo.Filter(c.queue, func(m *message, _ int) bool { return !m.visibleAt.After(now) })
	if c.faults.queue.Reorder {
		slices.Reverse(visible)
	}
	hidden := time.Duration(cmp.Or(in.VisibilityTimeout, defaultVisibilitySeconds)) * time.Second
	return lo.Map(lo.Slice(visible, 0, max(1, in.MaxNumberOfMessages)), func(m *message, _ int) message {
		m.ReceiptHandle, m.visibleAt = c.newID("receipt"), now.Add(hidden)
		return *m
	})
}

// deleteMessage succeeds with a stale receipt too, but then the message stays.
func (c *Cloud) deleteMessage(in jsonRequest) error {
	if in.ReceiptHandle == "" {
		return refuse("ReceiptHandleIsInvalid", "the receipt handle is empty")
	}
	if err := checkQueue(in.QueueURL); err != nil {
		return err
	}
	c.queue = slices.DeleteFunc(c.queue, func(m *message) bool { return m.ReceiptHandle == in.ReceiptHandle })
	return nil
}
