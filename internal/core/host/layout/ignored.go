package layout

import (
	"context"
	"slices"

	"github.com/cordon/cordon/internal/core/host/ignored"
	"github.com/cordon/cordon/internal/core/shared/paths"
)

// KeepIgnored must precede the first command. It notes which of the hidden files git on the host ignores.
func (plan *Plan) KeepIgnored(ctx context.Context) *ignored.Keeper {
	p := plan.planner
	keeper := ignored.New(ctx, ignored.Options{
		Workspace: p.Workspace, UserGit: p.userGit.loaded(p.Host.Home), GlobalList: p.Host.XDG("CONFIG", "git/ignore"),
		MayWrite: p.isWritable,
	})
	keeper.Add(slices.DeleteFunc(parentsFirst(p.hidden), func(name string) bool {
		return !p.hidden[name].mode.IsRegular() || !plan.IsInWorkTree(name)
	})...)
	return keeper
}

// IsInWorkTree reports whether a real path lies in the workspace, and not among git's own files.
func (plan *Plan) IsInWorkTree(name string) bool {
	return paths.Within(name, plan.planner.Workspace) && !plan.planner.isInGitDir(name)
}
