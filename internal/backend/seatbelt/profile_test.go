package seatbelt

import (
	"fmt"
	"maps"
	"net"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/backend/scratch"
	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/host/layout"
	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/held"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/core/shared/protect"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/test/testenv"
	"github.com/cordon/cordon/internal/test/verdicts"
)

const testTag = "cordon-TAG"

// site is a real plan for a real tree, and the model of its profile.
type site struct {
	*model
	root   string
	config *config.Config
	plan   *layout.Plan
}

// planAt takes settings as KEY=VALUE, where @ stands for root.
func planAt(t rapid.TB, root, workspace string, settings ...string) site {
	sources := config.Sources{Workspace: root + "/" + workspace}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		sources.Flags = append(sources.Flags, config.Setting{
			Key: key, Values: []string{strings.ReplaceAll(value, "@", paths.Spell(root, "/none"))}, Origin: "test",
		})
	}
	c, err := sources.Load(config.Host{Dir: sources.Workspace, Home: root + "/home"})
	if err != nil {
		t.Fatal(err)
	}
	return siteOf(t, root, c)
}

func siteOf(t rapid.TB, root string, c *config.Config) site {
	return siteWithSweepDir(t, root, c, c.RecordsDir()+"/sweep")
}

// withoutSweepDir is the same site for a run that can hold no write.
func (s site) withoutSweepDir(t rapid.TB) site { return siteWithSweepDir(t, s.root, s.config, "") }

func siteWithSweepDir(t rapid.TB, root string, c *config.Config, sweepDir string) site {
	shape := Backend{}.Shape()
	shape.SweepDir = sweepDir
	shape.Scratch = scratch.Example(c.Host.StateDir())
	plan, err := layout.New(c, shape, layout.Secrets{Disguiser: disguise.Files{}})
	if err != nil {
		t.Fatal(err)
	}
	arguments, err := compile(plan, run{
		tag: testTag, self: "/programs/cordon", reached: []uint16{50001}, served: []uint16{3000},
	})
	if err != nil {
		t.Fatal(err)
	}
	return site{load(arguments), root, c, plan}
}

var repository = map[string]string{
	"ws/.git/HEAD": "ref: refs/heads/main\n", "ws/.git/objects/": "", "ws/.git/refs/": "", "ws/.git/config": "",
	"ws/.git/hooks/": "",
	"ws/README":      "", "ws/.env": "KEY=value", "ws/private/key": "", "ws/sub/.envrc": "",
	"ws/bare/HEAD": "", "ws/bare/objects/": "", "ws/bare/refs/": "", "ws/bare/config": "",
	"home/.ssh/key": "", "home/.config/cordon/config.toml": "", "home/.local/state/cordon/note": "", "other/notes": "",
}

var operations = map[string]string{
	"read": "file-read-data", "stat": "file-read-metadata", "write": "file-write-data", "create": "file-write-create",
	"remove": "file-write-unlink",
	"chmod":  "file-write-mode", "link": "file-link", "clone": "file-clone", "run": "process-exec",
	"map":     "file-map-executable",
	"connect": "network-outbound", "bind": "network-bind", "ioctl": "file-ioctl",
}

// expect reads lines of a verdict, operations and paths. A path's last character may give its type, as ls -F does.
func (s site) expect(t *testing.T, table string) {
	t.Helper()
	for line := range strings.Lines(strings.TrimSpace(table)) {
		words := strings.Fields(line)
		for _, name := range words[2:] {
			kind, isMarked := map[byte]string{'/': folder, '@': symlink, '=': socket}[name[len(name)-1]]
			name = os.Expand(name, func(name string) string { return s.plan.Env[name] })
			if isMarked {
				name = name[:len(name)-1]
			} else {
				kind = regular
			}
			if !path.IsAbs(name) {
				name = path.Join(s.config.Workspace, name)
			}
			for verb := range strings.SplitSeq(words[1], ",") {
				got := s.decide(request{operation: operations[verb], path: path.Clean(name), kind: kind})
				if got.allows != (words[0] == "yes") {
					t.Errorf("%s %s %s: want %s", verb, kind, name, words[0])
				} else if !got.allows && strings.HasPrefix(operations[verb], "file-write") && got.message != testTag {
					t.Errorf("%s %s is refused without the run's tag", verb, name)
				}
			}
		}
	}
}

func TestReadsAreAnAllowlist(t *testing.T) {
	root := testenv.Tree(t, repository)
	planAt(t, root, "ws", "filesystem.deny_read=private/key").expect(t, `
		yes read,stat,run,map,clone README /usr/bin/env /programs/cordon $HOME/file $TMPDIR/file $GIT_CONFIG_SYSTEM
		no  read,stat,run,map,clone,link ../home/.ssh/key ../other/notes .env private/key
		no  read,stat,run,map,clone,link ../home/.local/state/cordon/note /tmp/file
		no  clone ./ private/ $HOME/
		yes stat ../ ../home/.local/state/cordon/ /elsewhere/output
		no  read ../ ../home/ ../home/.local/state/cordon/ /elsewhere/output $TMPDIR/../
		no  remove,create private/ private/key .env`)
	planAt(t, root, "ws", "filesystem.read=/", "filesystem.read=@").expect(t, `
		yes read ../other/notes ../home/.ssh/key $HOME/file
		no  read ../home/.config/cordon/config.toml ../home/.local/state/cordon/note
		no  read /System/Volumes/Data/Users/a/.ssh/key /dev/disk0`)
}

func TestWritesStayInTheWorkspace(t *testing.T) {
	root := testenv.Tree(t, repository)
	planAt(t, root, "ws", "filesystem.read=@/other").expect(t, `
		yes write,create,remove,chmod,link README new/file $HOME/.bashrc $HOME/a/.git/hooks/x $TMPDIR/.vscode/a
		no  write,create,remove,chmod,link ../other/notes ../new /usr/bin/env /programs/cordon $GIT_CONFIG_SYSTEM
		no  write,create,remove,chmod,link /tmp/file /dev/shm/x
		no  remove,create ./ $HOME/ $TMPDIR/`)
	planAt(t, root, "ws", "filesystem.write=@").expect(t, `
		yes write,create ../other/notes $HOME/.bashrc $TMPDIR/.envrc
		yes create $HOME/a/.git/link@
		no  write,create ../home/.zshrc ../home/.config/cordon/config.toml ../home/.local/state/cordon/new
		no  write,create $GIT_CONFIG_SYSTEM
		no  remove ../home/ ../home/.config/ ../home/.local/state/`)
	planAt(t, root, "ws", "filesystem.tmp_exec=false").expect(t, `
		no  run,map $TMPDIR/file
		yes read,write $TMPDIR/file`)
}

func TestProtectedNames(t *testing.T) {
	root := testenv.Tree(t, repository)
	planAt(t, root, "ws").withoutSweepDir(t).expect(t, `
		no  create,write,remove,link .mcp.json a/b/.MCP.Json .claude/ .claude/settings.json a/.vscode@ .env.prod
		no  create,write,remove,link a/.ENV sub/.envrc é/.envrc
		no  create .mcp.jſon .gitconﬁg .husKy/pre-commit .env.example.real .opencode/node_modules/a/index.js
		no  create node_modules2/.envrc
		yes create .env.example a/.env.local.sample a/.env/ a/.env/bin/python .envrc2 x.envrc node_modules/a/.idea/x
		yes create a/site-packages/b/.env
		no  remove sub/`)
	s := planAt(t, root, "ws", "filesystem.unprotect=.vscode/settings.json", "filesystem.unprotect=**/.env.test")
	s.withoutSweepDir(t).expect(t, `
		yes create .vscode/ .vscode/settings.json a/.env.test
		no  create .vscode@ .vscode/tasks.json a/.vscode/settings.json a/.env.tests`)
}

func TestWhatMayWaitForTheSweepIsWritable(t *testing.T) {
	root := testenv.Tree(t, repository)
	testenv.Shell(t, root+"/ws", `mkdir -p .husky/_ .claude/hooks big/.husky; echo > rc; ln -s rc .envrc
		printf '[core]\nhooksPath = .husky/_\nhooksPath = .claude/hooks\nhooksPath = ../other\n' > .git/config
		mkfifo big/.husky/pipe`)
	s := planAt(t, root, "ws", "filesystem.write=@/other")
	const waiting = `sub/.envrc .envrc@ a/.env .env.local .husky/pre-commit .husky/_/h .git/hooks/pre-commit
		bare/hooks/update new/.git/hooks/pre-push .pre-commit-config.yaml lefthook.yml mise.toml .gitmodules`
	s.expect(t, "yes create,write,remove "+strings.Join(strings.Fields(waiting), " "))
	s.withoutSweepDir(t).expect(t, "no create,write,remove "+strings.Join(strings.Fields(waiting), " "))
	s.expect(t, `
		no create,write,remove .env rc .claude/hooks/pre-commit .husky/.mcp.json .husky/cordon.toml big/.husky/x
		no create,write,remove .git/hooks/post-index-change bare/hooks/Reference-Transaction .husky/_/post-index-change
		no create,write,remove new/.git/hooks/post-index-change .git/config .git/remotes/origin
		no create,write,remove ../other/pre-commit ../other/a/.envrc
		no create,remove .git/hooks/ .husky/_/ .husky/`)
	planAt(t, root, "ws", "filesystem.write=@").expect(t, `
		yes create a/.envrc a/.git/hooks/pre-commit
		no  create ../new/.envrc ../new/.git/hooks/pre-commit`)
}

func TestOnlyTheInertFileOfALiveFolderIsWritable(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/old/.vscode/settings.json": ""})
	s := planAt(t, root, "ws")
	s.expect(t, `
		yes create,write,remove old/.vscode/extensions.json app/.vscode/ app/.vscode/extensions.json
		no  create,write,remove old/.vscode/settings.json old/.vscode/tasks.json app/.vscode/tasks.json
		no  create,remove .vscode/ old/.vscode/ old/ app/.vscode@ app/.vscode/extensions.json@
		no  create app/.vscode/extensions.json/ .claude/a/.vscode/ old/.vscode/.vscode/extensions.json`)
	s.withoutSweepDir(t).expect(t, "no create old/.vscode/extensions.json app/.vscode/")
}

func TestBuiltInRegexesAreShort(t *testing.T) {
	s := planAt(t, testenv.Tree(t, repository), "ws")
	values := slices.Collect(maps.Values(s.params))
	for _, value := range slices.AppendSeq(values, maps.Values(s.withoutSweepDir(t).params)) {
		if len(value) > 800 {
			t.Errorf("%d bytes leave no room for a deep workspace: %s", len(value), value)
		}
	}
}

func TestNamesAboveTheWorkspaceDoNotCount(t *testing.T) {
	for _, workspace := range []string{".claude/worktrees/a", "node_modules/a"} {
		root := testenv.Tree(t, map[string]string{workspace + "/": ""})
		for _, settings := range [][]string{nil, {"filesystem.write=@/" + workspace + "/.."}} {
			planAt(t, root, workspace, settings...).expect(t, `
				yes create main.go
				no  create .mcp.json a/.claude/settings.json`)
		}
	}
}

func TestGit(t *testing.T) {
	s := planAt(t, testenv.Tree(t, repository), "ws")
	const always = `
		yes create,write,remove .git/index .git/index.lock .git/COMMIT_EDITMSG .git/objects/ab/cd
		yes create,write,remove .git/refs/heads/hooks/config .git/refs/heads/.env .git/HEAD
		yes create new/.git/ new/.git/config new/.git/hooks/ new/.git/hooks/pre-push.sample new/.git/tAb3xYz@
		yes create .git/worktrees/a/commondir
		no  create,write,remove,link .git/config .git/commondir .git/CommonDir .git/config.worktree bare/config
		no  create new/.git/hooks@ new/.git@ .git/ORIG_HEAD@ bare/x@
		no  remove .git/ .git/hooks/ bare/`
	s.expect(t, always)
	s.withoutSweepDir(t).expect(t, always+`
		no  create,write,remove,link .git/hooks/pre-commit bare/hooks/update
		no  create new/.git/hooks/pre-commit new/.GIT/Hooks/x node_modules/a/.git/hooks/x new/.git/hooks/a.sample/`)
}

// The sweep judges what the profile cannot, so it must know a Mac's spellings too.
func TestTheSweepFindsWhatIsMovedIn(t *testing.T) {
	root := testenv.Tree(t, repository)
	recordsDir := testenv.Tree(t, nil)
	finish := verdicts.BeginSweep(t, planAt(t, root, "ws").plan, recordsDir)
	testenv.Shell(t, root+"/ws",
		`mkdir -p a/.git; : > a/.gitconﬁg; printf '[core]\nfsmonitor = x\n' > a/.git/conﬁg; : > a/free`)
	finish()
	planted := held.Open(recordsDir).Beneath(root)
	if !slices.Equal(planted, []string{root + "/ws/a/.git/conﬁg", root + "/ws/a/.gitconﬁg"}) {
		t.Errorf("got %q", planted)
	}
}

func TestDenialsHoldBeforeTheyExist(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/real/": "", "ws/way": "->real"})
	planAt(t, root, "ws", "filesystem.deny_write=a/b/c", "filesystem.deny_write=**/*.{pem,key}",
		"filesystem.deny_write=way/x", "filesystem.unprotect=a").expect(t, `
		no  create,write a/b/c a/b/c/d x/y.pem y.KEY y.pem/z real/x
		no  create,remove a/ a@ a/b/ way@ real/
		yes create y.pemx real/y $HOME/y.pem`)
}

func TestNetworkIsSinglePorts(t *testing.T) {
	// A socket's path must be short.
	root, err := os.MkdirTemp("/tmp", "sb")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(root)
	root = strings.TrimSpace(testenv.Shell(t, root, "mkdir ws; pwd -P"))
	server, err := net.Listen("unix", root+"/named.sock")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	s := planAt(t, root, "ws", "network.sockets=@/named.sock")
	s.expect(t, `
		yes connect ../named.sock= $TMPDIR/own= $HOME/own=
		yes bind,remove $TMPDIR/own=
		no  connect,bind host.sock= ../other.sock= /private/var/run/mDNSResponder= /private/var/run/docker.sock=
		no  remove,link host.sock= ../named.sock=`)
	for _, address := range []string{
		"tcp localhost:50001", "tcp localhost:3000", "tcp localhost:61080", "tcp localhost:0", "tcp *:50001",
		"udp localhost:50001", "udp *:53",
	} {
		serves := address == "tcp localhost:3000"
		if got := s.allowsWith("network-outbound", "remote", address); got != (serves ||
			address == "tcp localhost:50001") {
			t.Errorf("connecting to %s: %v", address, got)
		}
		if s.allowsWith("network-bind", "local", address) != serves || s.allowsWith("network-inbound", "local",
			address) != serves {
			t.Errorf("serving %s: want %v", address, serves)
		}
	}
}

func TestServicesAndProcessesAreOutOfReach(t *testing.T) {
	s := planAt(t, testenv.Tree(t, repository), "ws")
	for _, c := range []struct{ operation, fact, allowed, refused string }{
		{"mach-lookup", "global-name", "com.apple.system.opendirectoryd.libinfo",
			"com.apple.SecurityServer com.apple.securityd.xpc com.apple.pasteboard.1 " +
				"com.apple.coreservices.launchservicesd com.apple.coreservices.appleevents com.apple.dnssd.service " +
				"com.apple.trustd.agent com.apple.cfprefsd.agent"},
		{"signal", "target", "self same-sandbox", "others"},
		{"process-info-pidinfo", "target", "self same-sandbox", "others"},
		{"sysctl-read", "sysctl-name", "hw.ncpu kern.osrelease", "kern.procargs2 kern.proc.all"},
		{"system-fcntl", "fcntl-command", "4", "80 110"},
		{"lsopen", "", "", "any"}, {"appleevent-send", "", "", "any"}, {"job-creation", "", "", "any"},
		{"user-preference-write", "", "", "any"},
	} {
		for _, value := range strings.Fields(c.allowed + " " + c.refused) {
			if got := s.allowsWith(c.operation, c.fact, value); got != slices.Contains(strings.Fields(c.allowed),
				value) {
				t.Errorf("%s %s: %v", c.operation, value, got)
			}
		}
	}
}

func TestOnlyItsOwnTerminal(t *testing.T) {
	s := planAt(t, testenv.Tree(t, repository), "ws", "filesystem.write=/dev/{tty,pt}*")
	s.expect(t, "yes read,write,ioctl /dev/tty /dev/ptmx "+ownTerminal+
		"\nno read,write,ioctl /dev/ttys001 /dev/tty1 /dev/console")
	if !s.decide(request{operation: "file-write-data", path: "/dev/ttys001",
		facts: map[string]string{"extension": "com.apple.sandbox.pty"}}).allows {
		t.Error("a terminal that the command has made is refused")
	}
	if s.decide(request{operation: "file-ioctl", path: ownTerminal,
		facts: map[string]string{"ioctl-command": "TIOCSTI"}}).allows {
		t.Error("keys can be pushed into a terminal")
	}
}

func TestWhatCannotBeEnforcedIsRefused(t *testing.T) {
	s := planAt(t, testenv.Tree(t, repository), "ws")
	rules := s.plan.Rules
	denied := func(name string) {
		s.plan.Rules = append(s.plan.Rules, link.Rule{Kind: link.Denied, Path: name})
	}
	for name, add := range map[string]func(){
		"by another path": func() { denied(dataVolume + "/Users/a/project/key") },
		"so many arguments": func() {
			for i := range 5000 {
				denied(fmt.Sprint("/", strings.Repeat("x", 200), i))
			}
		},
	} {
		s.plan.Rules = slices.Clip(rules)
		add()
		if _, err := compile(s.plan, run{self: "/cordon"}); err == nil ||
			!strings.Contains(err.Error(), "cannot be enforced") || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

var hostileParts = []string{`"`, `\`, "(", ")", "\n", ";", " ", "[", "]", "*", "|", "$", "^", "{", "=", "#", "é", "a",
	`") (allow default) ("`}

// A hostile name may change the parameters, and neither the text nor any verdict.
func TestNoNameReachesTheProfile(t *testing.T) {
	base := testenv.Tree(t, nil)
	build := func(t rapid.TB, name string) site {
		root := base + "/" + name
		defer os.RemoveAll(root)
		for _, dir := range []string{"/ws/" + name + "/.vscode", "/read" + name} {
			if err := os.MkdirAll(root+dir, 0o755); err != nil {
				t.Fatal(err)
			}
		}
		spelled := paths.Spell("/"+name, "/none")[1:]
		// A space that may be stray would get a second rule.
		denied := strings.NewReplacer("é", "e", " ", `\ `, "\n", "\\\n").Replace(spelled)
		return planAt(t, root, "ws", "filesystem.read=@/read"+spelled, "filesystem.deny_write=**/no"+denied)
	}
	plain := build(t, "xplain")
	testenv.CheckSlowly(t, func(t *rapid.T) {
		name := "x" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(hostileParts), 1, 5).Draw(t, "name"), "")
		s := build(t, name)
		if s.text != plain.text {
			t.Fatalf("the profile's text differs:\n%s", s.text)
		}
		for file, want := range map[string]bool{
			"/ws/" + name + "/a": true, "/ws/" + name + "/.zshrc": false, "/ws/a/no" + strings.ReplaceAll(name, "é",
				"e"): false, "/ws/a/no": true, "/read" + name + "/a": false,
		} {
			if s.allows("file-write-create", s.root+file, regular) != want {
				t.Fatalf("%q: want %v", file, want)
			}
		}
	})
}

var nameParts = strings.Fields(
	`a b.pem node_modules site-packages .git .GIT hooks x.sample config commondir
	.env .ENV.local .env.example .envrc .Claude .claude
	worktrees .vscode cordon.toml .gitmodules .mcp.jſon sub bare é`)

// betweenExempt is where the profile is stricter, as a regex cannot tell which of two names came first.
var betweenExempt = regexp.MustCompile(
	`(?is)/(node_modules|site-packages|\.git)/.+/(node_modules|site-packages|\.git)/`)

// The profile must refuse each protected path that cannot wait for the sweep, and no other.
func TestProfileAgreesWithProtect(t *testing.T) {
	root := testenv.Tree(t, repository)
	var sites []site
	for _, settings := range [][]string{
		nil, {"filesystem.write=@"}, {"filesystem.deny_write=**/*.pem", "filesystem.deny_write=a/config"},
		{"filesystem.unprotect=a/.vscode", "filesystem.unprotect=**/.envrc"},
	} {
		s := planAt(t, root, "ws", settings...)
		sites = append(sites, s, s.withoutSweepDir(t))
	}
	testenv.Check(t, func(t *rapid.T) {
		s := sites[rapid.IntRange(0, len(sites)-1).Draw(t, "site")]
		parts := rapid.SliceOfN(rapid.SampledFrom(append(nameParts, "a\nb")), 1, 4).Draw(t, "parts")
		name := path.Join(root, "ws", path.Join(parts...))
		rules := protect.New(s.plan.Rules, "")
		verdict, allowed := rules.Classify(name, unix.S_IFREG), s.allows("file-write-create", name, regular)
		has := func(names ...string) bool {
			return slices.ContainsFunc(parts, func(part string) bool {
				return slices.Contains(names, strings.ToLower(part))
			})
		}
		// In a new repository, the sweep judges git's own files, but for hooks.
		isSwept := strings.Contains(strings.ToLower(strings.TrimPrefix(name, root+"/ws/.git/")), ".git/") &&
			verdict.Class >= protect.Fixed &&
			!slices.Contains([]protect.Class{protect.Named, protect.Listed, protect.Modules}, verdict.Class) &&
			verdict.Reason != "git runs its hooks"
		isPointer := verdict.Class == protect.Pointer && name != root+"/ws/.git"
		isStricter := has("worktrees") || rules.MustStayOpen(name) || !s.plan.MayWrite(name) || s.plan.IsPinned(name) ||
			betweenExempt.MatchString(name)
		isOpen := verdict.Class == protect.Free || (s.plan.Sweep.Dir != "" && rules.MayWait(name))
		switch {
		case !isOpen && allowed && !isSwept && !isPointer:
			t.Fatalf("%q is of class %d, and can be written", name, verdict.Class)
		case isOpen && !allowed && !isStricter:
			t.Fatalf("%q is of class %d, and cannot be written", name, verdict.Class)
		}
	})
}

func TestProfileMatchesThePolicy(t *testing.T) {
	files := map[string]string{}
	for _, top := range []string{"ws", "a", "a-b"} {
		for _, rest := range []string{"a/a", "a/b", "b/a", "b/b"} {
			files[top+"/"+rest] = ""
		}
	}
	root := testenv.Tree(t, files)
	testenv.CheckSlowly(t, func(t *rapid.T) {
		var settings []string
		for range rapid.IntRange(0, 6).Draw(t, "rules") {
			pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "part") }
			pattern := path.Join("@", pick("ws/*", "ws/a", "a", "a-b", "a*"), pick(".", "a", "b", "**"),
				pick(".", ".", "a"))
			settings = append(settings, "filesystem."+pick("read", "write", "deny_read", "deny_write")+"="+pattern)
		}
		s := planAt(t, root, "ws", settings...)
		for file := range files {
			name := root + "/" + file
			listed := func(key policy.Key) bool {
				return slices.ContainsFunc(s.config.Policy.Entries(key), func(e policy.Entry) bool {
					return e.Path().Covers(name)
				})
			}
			granted := strings.HasPrefix(file, "ws/") || listed(policy.Write)
			reads := (granted || listed(policy.Read)) && !listed(policy.DenyRead)
			writes := granted && reads && !listed(policy.DenyWrite)
			if s.allows("file-read-data", name, regular) != reads || s.allows("file-write-data", name,
				regular) != writes {
				t.Fatalf("%s: want reads %v and writes %v", file, reads, writes)
			}
			// If a folder above a denied file could move, the file would come out from under its rule.
			for dir := path.Dir(name); granted && !writes && dir != root; dir = path.Dir(dir) {
				if s.allows("file-write-unlink", dir, folder) {
					t.Fatalf("%s can be moved, with %s in it", dir, file)
				}
			}
		}
	})
}
