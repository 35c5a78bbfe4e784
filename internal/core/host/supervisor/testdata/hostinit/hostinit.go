// Package hostinit stands for a package of a host program whose own init function fails inside a sandbox.
//
// It imports only syscall, so it is initialised before Cordon's hook. LD_LIBRARY_PATH steers it, as that is the only
// variable which init inherits.
package hostinit

import "syscall"

// The values of LD_LIBRARY_PATH.
const (
	Panic   = "/hostinit/panic"
	Exit    = "/hostinit/exit"
	Silent  = "/hostinit/silent"
	Flood   = "/hostinit/flood"
	Chatter = "/hostinit/chatter"
)

func init() {
	action, _ := syscall.Getenv("LD_LIBRARY_PATH")
	switch action {
	case Panic:
		panic("no database")
	case Exit:
		complain("cannot open \x1b[2Japp.conf\n", 1)
		syscall.Exit(1)
	case Silent:
		syscall.Exit(1)
	case Flood:
		complain("flood ", 20_000)
		syscall.Exit(1)
	case Chatter:
		complain("chatter ", 20_000)
	}
}

func complain(text string, times int) {
	for range times {
		_, _ = syscall.Write(2, []byte(text))
	}
}
