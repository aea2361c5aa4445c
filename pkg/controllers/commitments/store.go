package commitments

import (
	"context"
	"fmt"

	"github.com/cluster-orch/cluster-orch/pkg/commitment"
	"github.com/cluster-orch/cluster-orch/pkg/controllers/gather"
)

// The ConfigMap that holds the book, and its key.
const bookName, bookKey = "cluster-orch-commitments", "book.json"

// store keeps the book in the autoscaler's namespace.
type store struct{ source *gather.Source }

func (s store) Load(ctx context.Context) (*commitment.Book, error) {
	book, err := gather.Load[commitment.Book](ctx, s.source, bookName, bookKey)
	if err != nil {
		return nil, fmt.Errorf("reading ConfigMap %s: %w", bookName, err)
	}
	return &book, nil
}

func (s store) Save(ctx context.Context, book *commitment.Book) error {
	if err := gather.Save(ctx, s.source, bookName, bookKey, book); err != nil {
		return fmt.Errorf("writing ConfigMap %s: %w", bookName, err)
	}
	return nil
}
