package entry

import (
	"github.com/cordon/cordon/internal/backend/kubernetes"
	"github.com/cordon/cordon/internal/backend/seatbelt/seatbeltinit"
	"github.com/cordon/cordon/internal/feature/signing/gitprogram"
)

var roles = []role{
	{seatbeltinit.IsConfined, seatbeltinit.ConfinedMain}, // under sandbox-exec, the process that becomes the command
	{kubernetes.IsHolder, kubernetes.HolderMain},         // on the host, the process that creates and deletes a pod
	{gitprogram.IsAsked, gitprogram.Main},                // in a sandbox, what git runs to sign
}
