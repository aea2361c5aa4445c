package operator

import (
	"context"
	"errors"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// calm keeps client-go from logging as errors what is normal: losing the race for a lease, and being stopped.
type calm struct{ logr.LogSink }

func (c calm) Error(err error, message string, values ...any) {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || errors.Is(err, context.Canceled) {
		c.Info(0, message, append(values, "cause", err.Error())...)
	} else {
		c.LogSink.Error(err, message, values...)
	}
}

func (c calm) WithValues(values ...any) logr.LogSink { return calm{c.LogSink.WithValues(values...)} }

func (c calm) WithName(name string) logr.LogSink { return calm{c.LogSink.WithName(name)} }
