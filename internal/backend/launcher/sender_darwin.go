package launcher

import "github.com/cordon/cordon/internal/core/shared/link"

// askForSender does nothing, as no init that needs it runs on macOS.
func askForSender(*link.Conn) {}

func awaitSender(*link.Conn) int { return 0 }
