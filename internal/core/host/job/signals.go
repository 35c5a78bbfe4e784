package job

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/cordon/cordon/internal/core/host/quickexit"
	"github.com/cordon/cordon/internal/core/shared/link"
)

// relayed are the signals that a foreground job passes on.
var relayed = []os.Signal{
	syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT,
	syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGTSTP,
}

// CatchSignals starts to queue this process's signals, until RelaySignals passes them on.
func (j *Job) CatchSignals() {
	if !j.options.Foreground && j.terminal == nil {
		return
	}
	caught := []os.Signal{syscall.SIGWINCH, syscall.SIGCONT}
	for _, s := range relayed {
		// A signal that this process ignores, as under nohup, is ignored by the command too.
		if j.options.Foreground && !signal.Ignored(s) {
			caught = append(caught, s)
		}
	}
	j.signals = make(chan os.Signal, 32)
	signal.Notify(j.signals, caught...)
}

// RelaySignals passes the caught signals on to the command, which must have started.
func (j *Job) RelaySignals() {
	if j.signals == nil {
		return
	}
	j.isRelayed = true
	go func() {
		for s := range j.signals {
			if number, ok := s.(syscall.Signal); ok {
				j.relay(number)
			}
		}
	}()
}

func (j *Job) relay(s syscall.Signal) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.isReleased {
		signal.Stop(j.signals)
		_ = syscall.Kill(os.Getpid(), s)
	}
	if j.isFinished {
		return
	}
	// A terminal sends its signals to the whole process group, while kill(1) names one process.
	kind := link.SignalGroup
	switch s {
	case syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM:
		kind = link.SignalProcess
	case syscall.SIGTSTP:
		j.stopAsked = true
	case syscall.SIGCONT:
		j.resume()
		return
	case syscall.SIGWINCH:
		if j.terminal != nil && j.terminal.Resize() && j.terminal.Taken() {
			return // resizing the pty raises the signal inside, except on gVisor
		}
	default:
	}
	_ = j.link.Send(&link.Message{Kind: kind, Number: int64(s)})
	if s == syscall.SIGHUP && j.terminal != nil {
		j.terminal.PassOnHangUp()
	}
}

// releaseSignals stops catching signals. That takes a round trip to another thread for each one, so a program that is
// about to exit puts it off until a signal arrives.
func (j *Job) releaseSignals() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.isReleased = j.isRelayed && quickexit.IsExpected()
	if j.signals != nil && !j.isReleased {
		go func() {
			signal.Stop(j.signals)
			close(j.signals)
		}()
	}
}
