package gvisor

import (
	"errors"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/program"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestRunscGetsTheProgramsBesideIt(t *testing.T) {
	const script = "#!/bin/sh\n"
	root := testenv.Tree(t, map[string]string{
		"bin/runsc": "->../release/runsc", "release/runsc": script, "release/gvisor-bin/gvisor_sentry": script,
		"planted/runsc": script, "planted/gvisor-bin": "->../ws", "ws/gvisor_sentry": script,
	})
	c, err := config.Load(config.Host{Home: root + "/home", Dir: root + "/ws"}, "", "", "")
	if err != nil {
		t.Fatal(err)
	}
	mounts, err := New(c).programMounts(root + "/bin/runsc")
	if err != nil || len(mounts) != 2 || mounts[1].Path != bundle+"/gvisor-bin/gvisor_sentry" ||
		mounts[1].Source != root+"/release/gvisor-bin/gvisor_sentry" {
		t.Error(mounts, err)
	}
	if _, err := New(c).programMounts(root + "/planted/runsc"); !errors.Is(err, program.ErrPlanted) {
		t.Error(err)
	}
}
