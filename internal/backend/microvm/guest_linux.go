package microvm

import (
	"encoding/binary"
	"os"
	"time"

	"github.com/hashicorp/yamux"

	"github.com/cordon/cordon/internal/backend/microvm/machine"
	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/backend/remote/copies"
	"github.com/cordon/cordon/internal/backend/remote/transfer"
	"github.com/cordon/cordon/internal/core/host/backend/initproc"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/feature/umask"
)

// guest is a machine that has booted. Nothing that it says is trusted.
type guest struct {
	*vmm
	session *yamux.Session
}

func (g *guest) destroy() {
	g.stop()
	_ = g.session.Close()
}

// begin sends the guest its setup and the files, and opens the link. It destroys the guest if it fails.
func (g *guest) begin(plan *layout.Plan, original *transfer.Original, c *config.Config) (*initproc.Process, error) {
	setup := machine.Setup{
		User: int64(os.Geteuid()), Group: int64(os.Getegid()), Umask: umask.Current(), Now: time.Now().UnixNano(),
	}
	head, _ := binary.Append(nil, binary.LittleEndian, setup) // its size is fixed
	build := link.Message{Kind: link.Build, Walls: plan.Walls, Text: plan.Env["HOME"]}
	fail := func(err error) (*initproc.Process, error) {
		defer g.destroy()
		return nil, g.explain(err)
	}
	stream, err := g.session.Open()
	if err != nil {
		return fail(err)
	}
	timer := time.AfterFunc(time.Minute, g.stop)
	_, err = stream.Write(append(head, build.Frame()...))
	timer.Stop()
	if err != nil {
		return fail(err)
	}
	files := copies.NewFiles(original, stream, c.RecordsDir(), g.explain, g.destroy)
	if err := files.Push(); err != nil {
		return nil, err
	}
	if stream, err = g.session.Open(); err != nil {
		return fail(err)
	}
	conn, err := bridge.Host(stream)
	if err != nil {
		return fail(err)
	}
	init := initproc.New(conn, g.destroy, g.walls.Kill)
	init.Files = files
	return init, nil
}
