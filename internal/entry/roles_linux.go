package entry

import (
	"os"

	"github.com/cordon/cordon/internal/backend/adoptinit"
	"github.com/cordon/cordon/internal/backend/kubernetes"
	"github.com/cordon/cordon/internal/backend/kubernetes/keeper"
	"github.com/cordon/cordon/internal/backend/microvm/machine"
	"github.com/cordon/cordon/internal/backend/remote/bridge"
	"github.com/cordon/cordon/internal/core/inside/sandboxinit"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/entry/early"
	"github.com/cordon/cordon/internal/feature/agent/hook"
	"github.com/cordon/cordon/internal/feature/signing/gitprogram"
)

var roles = []role{
	{isBridgedInit, bridgedInit},                 // init where no descriptor can be passed in, as on gVisor
	{machine.IsAsked, machine.Main},              // PID 1 of a microVM
	{keeper.IsAsked, keeper.Main},                // in a pod, the process that takes the files and starts init
	{kubernetes.IsHolder, kubernetes.HolderMain}, // on the host, the process that creates and deletes a pod
	{gitprogram.IsAsked, gitprogram.Main},        // in a sandbox, what git runs to sign
	{hook.IsAsked, hook.Main},                    // in a sandbox, what a whole agent runs around each call
}

func isBridgedInit() bool {
	mode, isInit := sandboxinit.OwnMode()
	return isInit && mode == link.Bridged
}

func bridgedInit() int {
	isOnGVisor := adoptinit.IsOnGVisor()
	return adoptinit.MainBridged(early.Features(), func(init *link.Conn) {
		bridge.Guest(bridge.Join(os.Stdin, os.Stdout), init, isOnGVisor)
	})
}
