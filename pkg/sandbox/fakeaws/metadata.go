package fakeaws

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	tokenHeader    = "X-Aws-Ec2-Metadata-Token"
	tokenTTLHeader = "X-Aws-Ec2-Metadata-Token-Ttl-Seconds"
	maxTokenTTL    = 21600
)

// MetadataFault replaces the replies of an instance's metadata service. The zero value is none.
type MetadataFault struct {
	// Path limits the fault to requests whose path contains it, such as "token" or "spot".
	Path string
	// Hang leaves each request unanswered until its caller gives up.
	Hang bool
	// Status and Body are the reply. A Body alone is sent with 200.
	Status int
	Body   string
}

// metadata is the state of one instance's metadata service.
type metadata struct {
	fault    MetadataFault
	tokens   map[string]time.Time // when each expires
	requests int
}

// SetMetadataFault replaces the fault of an instance's metadata service.
func (c *Cloud) SetMetadataFault(id string, fault MetadataFault) error {
	return c.announce(id, "", func(i *instance) { i.metadata.fault = fault })
}

// ExpireTokens ends every metadata token of an instance before its time.
func (c *Cloud) ExpireTokens(id string) error {
	return c.announce(id, "", func(i *instance) { clear(i.metadata.tokens) })
}

// MetadataRequests counts the requests that an instance's metadata service has had.
func (c *Cloud) MetadataRequests(id string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i, ok := c.byID[id]; ok {
		return i.metadata.requests
	}
	return 0
}

// Metadata returns an instance's metadata service, which requires tokens (IMDSv2) and knows only notices.
func (c *Cloud) Metadata(id string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		reply := MetadataFault{Status: http.StatusServiceUnavailable}
		_ = c.announce(id, "", func(i *instance) { // an instance that is gone has no service
			i.metadata.requests++
			if reply = i.metadata.fault; reply == (MetadataFault{Path: reply.Path}) || !strings.Contains(r.URL.Path, reply.Path) {
				reply = MetadataFault{}
				reply.Status, reply.Body = c.answerMetadata(i, r)
			}
		})
		if reply.Hang {
			<-r.Context().Done()
			return
		}
		if ttl := r.Header.Get(tokenTTLHeader); ttl != "" {
			w.Header().Set(tokenTTLHeader, ttl)
		}
		w.WriteHeader(cmp.Or(reply.Status, http.StatusOK))
		_, _ = io.WriteString(w, reply.Body) // the caller may have gone
	})
}

func (c *Cloud) answerMetadata(i *instance, r *http.Request) (status int, body string) {
	route := r.Method + " " + r.URL.Path
	if route == "PUT /latest/api/token" {
		ttl, _ := strconv.Atoi(r.Header.Get(tokenTTLHeader))
		if ttl < 1 || ttl > maxTokenTTL {
			return http.StatusBadRequest, ""
		}
		token := c.newID("token")
		i.metadata.tokens[token] = c.now().Add(time.Duration(ttl) * time.Second)
		return http.StatusOK, token
	}
	if !c.now().Before(i.metadata.tokens[r.Header.Get(tokenHeader)]) {
		return http.StatusUnauthorized, ""
	}
	switch n := i.notices; route {
	case "GET /latest/meta-data/spot/instance-action":
		if i.CapacityType == Spot && !n.deadline.IsZero() {
			return http.StatusOK, fmt.Sprintf(`{"action":"terminate","time":%q}`, n.deadline.Format(time.RFC3339))
		}
	case "GET /latest/meta-data/events/recommendations/rebalance":
		if !n.rebalance.IsZero() {
			return http.StatusOK, fmt.Sprintf(`{"noticeTime":%q}`, n.rebalance.Format(time.RFC3339))
		}
	case "GET /latest/meta-data/events/maintenance/scheduled":
		if n.maintenance.IsZero() {
			return http.StatusOK, "[]"
		}
		return http.StatusOK, fmt.Sprintf(`[{"Code":%q,"NotBefore":%q,"State":%q}]`,
			maintenanceCode, n.maintenance.Format("2 Jan 2006 15:04:05 GMT"), n.maintenanceState)
	}
	return http.StatusNotFound, ""
}
