package cli

import "errors"

// ErrUnplaced is returned after printing a plan that leaves pods without a node.
var ErrUnplaced = errors.New("some pods could not be placed")

// ExitStatus maps a command's result to the status of the process.
func ExitStatus(err error) int {
	switch {
	case err == nil:
		return 0
	case errors.Is(err, ErrUnplaced):
		return 2
	default:
		return 1
	}
}
