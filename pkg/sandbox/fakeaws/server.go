package fakeaws

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// apiError is an error that AWS would return.
type apiError struct {
	status        int
	code, message string
}

func (e *apiError) Error() string { return e.code + ": " + e.message }

func refuse(code, format string, args ...any) error {
	status := http.StatusBadRequest
	switch code {
	case "DryRunOperation":
		status = http.StatusPreconditionFailed
	case "UnauthorizedOperation":
		status = http.StatusForbidden
	case "NoSuchEntity", "ResourceNotFoundException":
		status = http.StatusNotFound
	case "InternalError":
		status = http.StatusInternalServerError
	case throttled, "Unavailable":
		status = http.StatusServiceUnavailable
	}
	return &apiError{status: status, code: code, message: fmt.Sprintf(format, args...)}
}

func injected(action, code string) error { return refuse(code, "injected failure of %s", action) }

func asAPIError(err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	return &apiError{status: http.StatusBadRequest, code: "MalformedRequest", message: err.Error()}
}

// ServeHTTP routes by the service name in the request's signature, which is not verified.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The SDK drops its connection if a reply overtakes the end of its own write, which only loopback is fast enough for.
	time.Sleep(2 * time.Millisecond)
	// ... Credential=KEY/DATE/REGION/SERVICE/aws4_request, ...
	scope := strings.Split(r.Header.Get("Authorization"), "/")
	if len(scope) < 5 {
		http.Error(w, "the request is not signed", http.StatusForbidden)
		return
	}
	w.Header().Set("X-Amzn-Requestid", "sandbox")
	c.recordAction(scope[0][strings.LastIndex(scope[0], "=")+1:], scope[3], r)
	switch service := scope[3]; service {
	case "ec2":
		c.serveQuery(w, r, ec2Dialect, func(action string, p *params) (any, error) { return c.ec2Action(action, p, inPayer(r)) })
	case "iam":
		c.serveQuery(w, r, iamDialect, c.iamAction)
	case "sts":
		c.serveQuery(w, r, iamDialect, c.stsAction)
	case "savingsplans", "ce":
		c.serveBilling(w, r)
	case "ssm", "pricing", "sqs":
		c.serveJSON(w, r)
	case "eks":
		reply, err := c.call("DescribeCluster", func() (any, error) { return c.describeCluster(r.URL.Path) })
		writeJSON(w, reply, err)
	default:
		writeJSON(w, nil, refuse("UnknownOperationException", "the sandbox has no service %q", service))
	}
}

// call counts an action and runs it under the lock, unless a failure is queued for it.
func (c *Cloud) call(action string, run func() (any, error)) (any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls[action]++
	if action != createFleet { // which fails by itself, to record the request
		if code := c.faults.nextFailure(action); code != "" {
			return nil, injected(action, code)
		}
	}
	return run()
}

func (c *Cloud) serveQuery(w http.ResponseWriter, r *http.Request, d dialect, run func(string, *params) (any, error)) {
	if err := r.ParseForm(); err != nil {
		d.writeError(w, asAPIError(err))
		return
	}
	p := parseParams(r.Form)
	action := p.text("Action")
	if p.text("DryRun") == "true" {
		d.writeError(w, asAPIError(refuse("DryRunOperation", "%s is allowed; this was a dry run", action)))
		return
	}
	reply, err := c.call(action, func() (any, error) { return run(action, p) })
	if err != nil {
		d.writeError(w, asAPIError(err))
		return
	}
	if action == createFleet && !c.awaitFleetReply(r.Context()) {
		panic(http.ErrAbortHandler) // net/http's way to cut the connection
	}
	d.writeReply(w, action, reply)
}

func (c *Cloud) ec2Action(action string, p *params, payer bool) (any, error) {
	switch action {
	case "DescribeInstanceTypes":
		return c.describeInstanceTypes(p)
	case "DescribeInstanceTypeOfferings":
		return c.describeOfferings(p)
	case "DescribeSpotPriceHistory":
		return c.describeSpotPriceHistory(p)
	case "DescribeSubnets":
		return c.describeSubnets(p)
	case "DescribeSecurityGroups":
		return c.describeSecurityGroups(p)
	case "DescribeImages":
		return c.describeImages(p)
	case "DescribeCapacityReservations":
		return c.describeReservations(p)
	case "DescribeReservedInstances":
		return c.describeReservedInstances(p, payer)
	case "DescribeLaunchTemplates":
		return c.describeLaunchTemplates(p)
	case "CreateLaunchTemplate":
		return c.createLaunchTemplate(p)
	case "DeleteLaunchTemplate":
		return c.deleteLaunchTemplate(p)
	case createFleet:
		return c.createFleet(p)
	case "DescribeInstances":
		return c.describeInstances(p)
	case "TerminateInstances":
		return c.terminateInstances(p)
	case "CreateTags":
		return struct{}{}, c.createTags(p)
	case "DescribeInstanceStatus":
		return c.describeInstanceStatus(p)
	case "GetSpotPlacementScores":
		return c.getSpotPlacementScores(p)
	case "DescribePlacementGroups":
		return struct{}{}, nil // there is none
	}
	return nil, refuse("InvalidAction", "the sandbox has no EC2 action %q", action)
}

func (c *Cloud) serveJSON(w http.ResponseWriter, r *http.Request) {
	var in jsonRequest
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
		writeJSON(w, nil, err)
		return
	}
	_, action, _ := strings.Cut(r.Header.Get("X-Amz-Target"), ".")
	reply, err := c.call(action, func() (any, error) {
		switch action {
		case "GetParameter":
			return c.getParameter(in.Name)
		case "GetProducts":
			return c.getProducts(in)
		case "GetQueueUrl":
			return getQueueURL(r, in.QueueName)
		case "ReceiveMessage":
			return nil, checkQueue(in.QueueURL)
		case "DeleteMessage":
			return struct{}{}, c.deleteMessage(in)
		}
		return nil, refuse("UnknownOperationException", "the sandbox has no action %q", action)
	})
	if action == "ReceiveMessage" && err == nil {
		reply = c.awaitMessages(r.Context(), in) // outside the lock
	}
	writeJSON(w, reply, err)
}

// jsonRequest has the fields of every JSON action that is served.
type jsonRequest struct {
	Name       string
	Filters    []struct{ Field, Value string }
	MaxResults int
	NextToken  string

	QueueName, ReceiptHandle                                string
	QueueURL                                                string `json:"QueueUrl"`
	MaxNumberOfMessages, VisibilityTimeout, WaitTimeSeconds int
}

func writeJSON(w http.ResponseWriter, reply any, err error) {
	w.Header().Set("Content-Type", "application/x-amz-json-1.1")
	if err != nil {
		e := asAPIError(err)
		w.WriteHeader(e.status)
		reply = map[string]string{"__type": e.code, "message": e.message}
	}
	_ = json.NewEncoder(w).Encode(reply) // the caller may have gone
}
