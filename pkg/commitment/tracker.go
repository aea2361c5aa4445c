// Package commitment reads Reserved Instances and Savings Plans from AWS, and works out
// how much of them the rest of the organisation uses. Start at [Tracker].
package commitment

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/samber/lo"

	"github.com/cluster-orch/cluster-orch/pkg/apis/v1alpha1"
	"github.com/cluster-orch/cluster-orch/pkg/cost"
)

const (
	// The waits after a request that worked, one that failed, and a paid one that failed.
	refreshEvery, retryEvery, paidRetryEvery = time.Hour, time.Minute, time.Hour
	saveEvery                                = 10 * time.Minute
	// patience bounds all requests of one refresh.
	patience = 2 * time.Minute
)

// Store keeps a [Book]. One that was never saved loads as the zero value.
type Store interface {
	Load(context.Context) (*Book, error)
	Save(context.Context, *Book) error
}

// Tracker keeps the commitments fresh. It is for one goroutine.
type Tracker struct {
	AWS   aws.Config
	Store Store

	// asked is what the last reads depended on.
	asked                 string
	found                 []cost.Commitment
	rates                 map[string]rates
	discovery, paid, save attempt
	book                  *Book
}

// attempt is something that is done from time to time.
type attempt struct {
	next time.Time
	err  error
}

// run does it if it is due, and returns the last error.
func (a *attempt) run(now time.Time, afterSuccess, afterFailure time.Duration, do func() error) error {
	if !now.Before(a.next) {
		a.err = do()
		a.next = now.Add(lo.Ternary(a.err == nil, afterSuccess, afterFailure))
	}
	return a.err
}

// Input is the cluster at one moment.
type Input struct {
	Now  time.Time
	Spec v1alpha1.Commitments
	// Zones gives the cluster's names by zone ID.
	Zones map[string]string
	// Usage is the cluster's own.
	Usage []cost.Usage
	// Declared commitments cover some of it, and replace discovered ones with their ID.
	Declared []cost.Commitment
}

// Refresh returns the commitments, and asks AWS whatever is due. Call it every few
// seconds, since it also records the cluster's use. With an error the figures are stale.
func (t *Tracker) Refresh(ctx context.Context, in Input) ([]cost.Commitment, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if asked := fmt.Sprint(in.Spec.PayerRoleARN, in.Spec.OwnerRoleARNs, lo.FromPtr(in.Spec.MaxPaidRequestsPerDay), in.Zones); asked != t.asked {
		t.asked, t.discovery, t.paid = asked, attempt{}, attempt{}
	}
	if err := t.discovery.run(in.Now, refreshEvery, retryEvery, func() (err error) {
		t.found, err = t.discover(ctx, in)
		return err
	}); err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(cost.InForce(t.found, in.Now, 1), func(c cost.Commitment) bool {
		return slices.ContainsFunc(in.Declared, func(d cost.Commitment) bool { return d.ID == c.ID })
	})
	if !in.Spec.CostExplorer || len(found) == 0 {
		return slices.Clone(t.found), nil
	}
	if t.book == nil {
		var err error
		if t.book, err = t.Store.Load(ctx); err != nil {
			return nil, err
		}
	}
	t.book.record(in.Now, found, cost.InForce(in.Declared, in.Now, 1), in.Usage)
	if date := in.Now.Add(-lag); t.book.Reported != dateOf(date) {
		if err := t.paid.run(in.Now, 0, paidRetryEvery, func() error {
			r, err := t.explore(ctx, in, found, date)
			if err == nil {
				t.book.estimate(date, r, found)
				t.save = attempt{}
			}
			return err
		}); err != nil {
			return nil, err
		}
	}
	return t.book.apply(in.Now, found), t.save.run(in.Now, saveEvery, retryEvery, func() error { return t.Store.Save(ctx, t.book) })
}
