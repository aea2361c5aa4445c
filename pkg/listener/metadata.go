package listener

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

const (
	metadataTimeout = 2 * time.Second
	maxReplyBytes   = 64 << 10
	maintenanceTime = "2 Jan 2006 15:04:05 GMT"
)

// source is where the metadata service tells of one kind of notice.
type source struct {
	kind notice.Kind
	path string
	// parse returns the zero time for a reply that announces nothing.
	parse func(reply []byte) (time.Time, error)
}

var sources = []source{
	{notice.Interruption, "spot/instance-action", timeField("time")},
	{notice.Maintenance, "events/maintenance/scheduled", nextMaintenance},
	{notice.Rebalance, "events/recommendations/rebalance", timeField("noticeTime")},
}

func newMetadataClient(endpoint string) *imds.Client {
	return imds.New(imds.Options{
		Endpoint:          endpoint,
		ClientEnableState: imds.ClientEnabled,
		EnableFallback:    aws.FalseTernary, // or one failed token request would end the use of tokens
		Retryer:           aws.NopRetryer{}, // the next poll is the retry
		// Its own transport, so that no proxy setting applies.
		HTTPClient: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: len(sources), IdleConnTimeout: time.Minute}},
	})
}

// read returns the zero Notice if there is none, and an error if that is unknown.
func (s source) read(ctx context.Context, client *imds.Client) (notice.Notice, error) {
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	reply, err := s.get(ctx, client)
	if s.status(err) == http.StatusUnauthorized { // the client has now dropped its token
		reply, err = s.get(ctx, client)
	}
	if s.status(err) == http.StatusNotFound {
		return notice.Notice{}, nil
	}
	if err != nil {
		return notice.Notice{}, err
	}
	at, err := s.parse(reply)
	if err != nil {
		return notice.Notice{}, fmt.Errorf("the reply %.100q makes no sense: %w", reply, err)
	}
	if at.IsZero() {
		return notice.Notice{}, nil
	}
	return notice.Notice{Kind: s.kind, Time: at.UTC().Truncate(time.Second)}, nil
}

func (s source) get(ctx context.Context, client *imds.Client) ([]byte, error) {
	out, err := client.GetMetadata(ctx, &imds.GetMetadataInput{Path: s.path})
	if err != nil {
		return nil, err
	}
	defer out.Content.Close()
	return io.ReadAll(io.LimitReader(out.Content, maxReplyBytes))
}

// status is the HTTP status that failed a read, or zero if the read never had one, as when there was no token.
func (s source) status(err error) int {
	if e, ok := errors.AsType[*smithyhttp.ResponseError](err); ok && e.Response.Request != nil && strings.HasSuffix(e.Response.Request.URL.Path, s.path) {
		return e.HTTPStatusCode()
	}
	return 0
}

func timeField(name string) func([]byte) (time.Time, error) {
	return func(reply []byte) (at time.Time, err error) {
		var fields map[string]json.RawMessage
		if err := json.Unmarshal(reply, &fields); err != nil {
			return at, err
		}
		if json.Unmarshal(fields[name], &at) != nil || at.IsZero() {
			return at, fmt.Errorf("%q is not a time in RFC 3339", name)
		}
		return at, nil
	}
}

// nextMaintenance returns the start of the earliest event that is still to come.
func nextMaintenance(reply []byte) (next time.Time, err error) {
	var events []struct{ NotBefore, State string }
	if err := json.Unmarshal(reply, &events); err != nil {
		return next, err
	}
	for _, e := range events {
		if e.State == "canceled" || e.State == "completed" {
			continue
		}
		at, err := time.Parse(maintenanceTime, e.NotBefore)
		if err != nil {
			return next, err
		}
		if next.IsZero() || at.Before(next) {
			next = at
		}
	}
	return next, nil
}
