package link

import (
	"math/bits"
	"time"
)

// Command is what init runs.
type Command struct {
	Argv, Env []string
	Dir       string
	// Terminals has bit n set if descriptor n is to be the pty.
	Terminals int64
	// Script is set if the program is the shell that Cordon chose for a string. Command rules do not judge that shell.
	Script bool
	// Reply is set if one more descriptor follows the streams, to be the command's descriptor 3.
	Reply bool
	// Ambient and Withheld go only from a caller to a warm sandbox's supervisor; see layout.Ambient.
	Ambient, Withheld []string
	// Umask is used only by a Spawn.
	Umask  int64
	Limits Limits
	Guard  GuardSpec
}

// IsTerminal reports whether the command's descriptor fd is to be the pty.
func (c *Command) IsTerminal(fd int) bool { return c.Terminals&(1<<fd) != 0 }

// Descriptors returns how many descriptors come with the command for its streams and its reply.
func (c *Command) Descriptors() int {
	count := 3 - bits.OnesCount64(uint64(c.Terminals))
	if c.Reply {
		count++
	}
	return count
}

// Limits are the limits that init enforces. Zero means no limit.
type Limits struct {
	NoFile      int64
	Processes   int64 // by RLIMIT_NPROC and the watchdog
	Memory      int64 // in bytes, by the watchdog
	Cores       int64 // by CPU affinity
	Quota       int64 // in thousandths of a core; the container's cgroup enforces it, and init checks that
	TmpSize     int64 // in bytes; the mount enforces it, and init only reports when it is hit
	TimeoutNano int64
}

// Timeout returns how long a command may take, or 0.
func (l Limits) Timeout() time.Duration { return time.Duration(l.TimeoutNano) }
