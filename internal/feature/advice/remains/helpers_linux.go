package remains

import (
	"path"
	"slices"
	"strings"
)

// helperPrograms are started by tools for their own use, and again when they are next needed.
const helperPrograms = `gpg-agent dirmngr keyboxd scdaemon ssh-agent dbus-daemon dbus-launch at-spi-bus-launcher
	gvfsd sccache watchman esbuild chrome_crashpad_handler crashpad_handler crashhelper VBCSCompiler mvnd adb epmd
	eslint_d prettierd gopls git-credential-cache--daemon git-fsmonitor--daemon git-maintenance git-gc`

// helperMarks tell such a helper by its arguments, where its program is a general one.
var helperMarks = []string{
	"git maintenance", "git gc", "credential-cache--daemon", "fsmonitor--daemon",
	"GradleDaemon", "GradleWorkerMain", "KotlinCompileDaemon", "org.mvndaemon", "A-server.jar", "bloop", "pantsd",
	"MSBuild.dll", "VBCSCompiler.dll", "rzc.dll",
	"multiprocessing.resource_tracker", "multiprocessing.forkserver", "dmypy",
	"** telemetry **", "telemetry/detached-flush", "update-notifier", "nx/src/daemon", "turbo daemon",
	"turbo --skip-infer daemon", "--type=zygote", "--type=utility", "--type=gpu-process", "--type=renderer",
	"spring server", "spring app",
}

// isHelper reports whether nobody would miss the process that has these arguments.
func isHelper(argv []string) bool {
	line := strings.Join(argv, " ")
	return slices.Contains(strings.Fields(helperPrograms), path.Base(argv[0])) ||
		slices.ContainsFunc(helperMarks, func(mark string) bool { return strings.Contains(line, mark) })
}
