package spot

import (
	"context"
	"errors"
	"fmt"
	"net/mail"
	"time"

	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	sqsapi "github.com/aws/aws-sdk-go-v2/service/sqs"
	sqstypes "github.com/aws/aws-sdk-go-v2/service/sqs/types"
	awsv1 "github.com/aws/karpenter-provider-aws/pkg/apis/v1"
	awscache "github.com/aws/karpenter-provider-aws/pkg/cache"
	"github.com/aws/karpenter-provider-aws/pkg/controllers/interruption"
	"github.com/aws/karpenter-provider-aws/pkg/controllers/interruption/messages"
	"github.com/aws/karpenter-provider-aws/pkg/controllers/interruption/messages/scheduledchange"
	"github.com/aws/karpenter-provider-aws/pkg/providers/capacityreservation"
	"github.com/aws/karpenter-provider-aws/pkg/providers/sqs"
	"github.com/awslabs/operatorpkg/reconciler"
	"github.com/awslabs/operatorpkg/singleton"
	"github.com/samber/lo"
	"github.com/samber/lo/parallel"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	controllerruntime "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	karpv1 "sigs.k8s.io/karpenter/pkg/apis/v1"

	"github.com/cluster-orch/cluster-orch/pkg/cost"
	"github.com/cluster-orch/cluster-orch/pkg/fleet"
	"github.com/cluster-orch/cluster-orch/pkg/notice"
)

// undatedMaintenance is the time allowed when an event does not say when it starts.
const undatedMaintenance = 10 * time.Minute

var parser = interruption.NewEventParser(interruption.DefaultParsers...)

// Queue is a controller that writes the notices of Karpenter's SQS queue on their NodeClaims, as the listener does on Nodes.
type Queue struct {
	Client       client.Client
	SQS          *sqsapi.Client
	Reservations capacityreservation.Provider
	// Unavailable is the provider's, which the claims of static NodePools are launched around.
	Unavailable *awscache.UnavailableOfferings

	queue sqs.Provider
}

// Register starts the loop, under the name that Karpenter's dashboards select on.
func (q *Queue) Register(_ context.Context, m manager.Manager) error {
	return controllerruntime.NewControllerManagedBy(m).Named("interruption").WatchesRawSource(singleton.Source()).Complete(singleton.AsReconciler(q))
}

// Reconcile waits for messages and handles them. It logs errors, since a growing back-off would outlast a notice.
func (q *Queue) Reconcile(ctx context.Context) (reconciler.Result, error) {
	if err := q.poll(ctx); err != nil && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "reading the interruption queue")
		return reconciler.Result{RequeueAfter: 5 * time.Second}, nil
	}
	return reconciler.Result{RequeueAfter: singleton.RequeueImmediately}, nil
}

func (q *Queue) poll(ctx context.Context) (err error) {
	if q.queue == nil {
		if q.queue, err = sqs.NewSQSProvider(ctx, q.SQS); err != nil {
			return fmt.Errorf("finding the queue: %w", err)
		}
	}
	received, err := q.queue.GetSQSMessages(ctx)
	if err != nil {
		return err
	}
	return errors.Join(parallel.Map(received, func(raw *sqstypes.Message, _ int) error {
		if message, err := parser.Parse(lo.FromPtr(raw.Body)); err != nil {
			log.FromContext(ctx).Error(err, "dropping a message of the interruption queue")
		} else if err := q.handle(ctx, message); err != nil {
			return err // it comes again
		}
		interruption.DeletedMessages.Inc(nil)
		return q.queue.DeleteSQSMessage(ctx, raw)
	})...)
}

func (q *Queue) handle(ctx context.Context, message messages.Message) error {
	interruption.ReceivedMessages.Inc(map[string]string{"message_type": string(message.Kind())})
	for _, id := range message.EC2InstanceIDs() {
		claim, err := claimOf(ctx, q.Client, id)
		if claim == nil || claim.DeletionTimestamp != nil {
			if err != nil {
				return err
			}
			continue
		}
		if message.Kind() == messages.CapacityReservationInterruptionKind {
			q.Reservations.MarkUnavailable(claim.Labels[awsv1.LabelCapacityReservationID])
		}
		if o := cost.OfferingOf(claim.Labels); message.Kind() == messages.SpotInterruptionKind && fleet.PlannedOffering(claim) == (cost.Offering{}) {
			q.Unavailable.MarkUnavailable(ctx, ec2types.InstanceType(o.InstanceType), o.Zone, o.CapacityType, map[string]string{"reason": string(message.Kind())})
		}
		if kind := message.Kind(); kind == messages.InstanceStoppedKind || kind == messages.InstanceTerminatedKind {
			err = q.Client.Delete(ctx, claim)
		} else if n := noticeOf(message); n.Supersedes(fleet.NoticeOn(claim)) {
			before := claim.DeepCopy()
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, notice.Annotation, n.String())
			err = q.patch(ctx, before, claim, message)
		}
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("acting on NodeClaim %s: %w", claim.Name, err)
		}
	}
	interruption.MessageLatency.Observe(time.Since(message.StartTime()).Seconds(), nil)
	return nil
}

// patch lets an interruption overwrite anything. A lesser notice must not overwrite one that the cache does not show yet.
func (q *Queue) patch(ctx context.Context, before, claim *karpv1.NodeClaim, message messages.Message) error {
	if noticeOf(message).Kind == notice.Interruption {
		return q.Client.Patch(ctx, claim, client.MergeFrom(before))
	}
	return q.Client.Patch(ctx, claim, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// claimOf returns nil for an instance that is not ours.
func claimOf(ctx context.Context, c client.Reader, instanceID string) (*karpv1.NodeClaim, error) {
	var claims karpv1.NodeClaimList
	if err := c.List(ctx, &claims, client.MatchingFields{"status.instanceID": instanceID}); err != nil || len(claims.Items) == 0 || instanceID == "" {
		return nil, err
	}
	return &claims.Items[0], nil
}

func noticeOf(message messages.Message) notice.Notice {
	sent := message.StartTime().Truncate(time.Second)
	switch message.Kind() {
	case messages.SpotInterruptionKind, messages.CapacityReservationInterruptionKind:
		return notice.Notice{Kind: notice.Interruption, Time: sent.Add(fleet.WarningTime)}
	case messages.RebalanceRecommendationKind:
		return notice.Notice{Kind: notice.Rebalance, Time: sent}
	case messages.ScheduledChangeKind:
		change, _ := message.(scheduledchange.Message)
		start, err := mail.ParseDate(change.Detail.StartTime)
		return notice.Notice{Kind: notice.Maintenance, Time: lo.Ternary(err == nil, start, sent.Add(undatedMaintenance))}
	}
	return notice.Notice{}
}
