package ahead

import (
	"os"

	"github.com/cordon/cordon/internal/core/shared/spawn/forkinit"
)

func init() {
	if len(os.Args) > 1 && os.Args[1] == "run" {
		forkinit.StartAhead()
	}
}
