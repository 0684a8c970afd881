//go:build !linux && !darwin

package approve

import (
	"github.com/deadbolt-sandbox/deadbolt/internal/policy/permission"
	"github.com/deadbolt-sandbox/deadbolt/internal/sandbox"
)

// decideReview has nothing to name on a system with no sandbox.
func (*Plan) decideReview(*sandbox.Project, permission.Request) {}
