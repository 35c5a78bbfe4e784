package remask

import "time"

// mounts is never open here.
type mounts struct{ fixed }

func openMounts(int, *copies) (*mounts, error) { return nil, errOutOfReach }

func (*mounts) openOwnDir() (int, error) { return -1, errOutOfReach }

func (*mounts) restore(string, func() string) error { return errOutOfReach }

func (*mounts) hasEnded() bool { return false }

func (*mounts) close() {}

func watchMounts(int) (await func(time.Duration) bool, stop func()) {
	return func(time.Duration) bool { return false }, func() {}
}
