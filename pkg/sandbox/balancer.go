package sandbox

import (
	"context"
	"io"
	"net"
	"strconv"
	"sync/atomic"

	"github.com/samber/lo"
)

// balancer stands in for kube-proxy: it gives each connection to the next of a Service's backends.
type balancer struct {
	listener net.Listener
	backends atomic.Pointer[[]string]
}

func newBalancer(ctx context.Context) (*balancer, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &balancer{listener: listener}
	go func() {
		for turn := 0; ; turn++ {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			go b.serve(in, turn)
		}
	}()
	return b, nil
}

func (b *balancer) serve(in net.Conn, turn int) {
	defer in.Close()
	backends := lo.FromPtr(b.backends.Load())
	if len(backends) == 0 {
		return
	}
	out, err := net.Dial("tcp", backends[turn%len(backends)])
	if err != nil {
		return
	}
	// Either side's end closes both.
	go func() {
		defer out.Close()
		_, _ = io.Copy(out, in)
	}()
	_, _ = io.Copy(in, out)
}

func (b *balancer) port() string { return strconv.Itoa(b.listener.Addr().(*net.TCPAddr).Port) }

func (b *balancer) close() { _ = b.listener.Close() }
