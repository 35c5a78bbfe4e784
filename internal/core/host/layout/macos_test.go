package layout

import (
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestMacOSFolders(t *testing.T) {
	const tools = "/Applications/Xcode_16.app/Contents/Developer"
	root := testenv.Tree(t, map[string]string{
		"ws/": "", "var": "->private/var", "private/var/select/developer_dir": "->../../.." + tools,
		"private/var/db/timezone/": "", "private/var/db/other/": "",
		tools[1:] + "/usr/bin/": "", tools[1:] + "/usr/libexec/git-core/git": "", "Applications/Other.app/": "",
		"System/Library/": "", "System/Volumes/Data/": "", "Library/Keychains/": "", "opt/homebrew/bin/": "",
		"opt/homebrew/var/postgres/": "",
	})
	c, err := config.Load(config.Host{Dir: root + "/ws", Home: root + "/home",
		Environ: []string{"PATH=/first:/usr/bin:/bin"}}, "", "", "")
	if err != nil {
		t.Fatal(err)
	}
	p := newPlanner(c)
	p.plan.Env["PATH"] = "/first:/usr/bin:/bin"
	p.grantPath(root+"/opt", "system")
	p.grantMacOS(root)
	if err := p.assemble(); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]bool{
		"/System/Library": true, "/private/var/db/timezone": true,
		"/Applications/Xcode_16.app/Contents/Frameworks": true, "/opt/homebrew/bin": true,
		"/System/Volumes/Data": false, "/private/var/db/other": false, "/Applications/Other.app": false,
		"/Library/Keychains": false, "/opt/homebrew/var/postgres": false,
	} {
		if p.plan.Sees(root+name) != want {
			t.Errorf("%s: want %v", name, want)
		}
	}
	if got, want := p.plan.Env["PATH"], "/first:"+root+tools+"/usr/libexec/git-core:/usr/bin:/bin"; got != want {
		t.Errorf("PATH is %q, want %q", got, want)
	}
}
