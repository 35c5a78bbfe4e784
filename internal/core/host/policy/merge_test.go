package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/test/testenv"
)

var testBase = Base{Workspace: "/ws", Home: "/home/u", Dir: "/ws/sub"}

func mustParse(t rapid.TB, name, text string) *Layer {
	t.Helper()
	file, err := Parse(name, []byte(text), testBase, "")
	if err != nil {
		t.Fatal(err)
	}
	return file.Flat()
}

var (
	somePaths    = []string{`["/"]`, `["~/.ssh"]`, `["a", "**/b"]`}
	someHosts    = []string{`["*"]`, `["a.test"]`, `["*.a.test:*", "b.test:22"]`}
	someCommands = []string{`[]`, `["git"]`, `["git", "npm"]`, `["curl"]`}
	someBools    = []string{"true", "false"}
	someNumbers  = []string{"8192", "16384", "32768"}
)

// samples holds values for every key, as TOML.
var samples = map[Key][]string{
	Backend: {`"auto"`, `"none"`, `"landlock"`, `"native"`, `"podman"`, `"kubernetes"`, `"gvisor"`, `"microvm"`},
	Mode:    {`"enabled"`, `"disabled"`}, Home: {`"private"`, `"ephemeral"`, `"workspace"`},
	Fallback: someBools, Undo: someBools, WorkspaceWritable: someBools, TmpExec: someBools, Guard: someBools,
	Offline: someBools, GPU: someBools, ImageFloatingBase: someBools,
	Read: somePaths, Write: somePaths, DenyRead: somePaths, DenyWrite: somePaths, Unprotect: somePaths,
	Sockets: somePaths, CAFiles: somePaths,
	Map: {`{a = "b"}`, `{a = "c"}`}, Allow: someHosts, Deny: someHosts, Private: {`["10.0.0.0/8"]`},
	Resolve: {`{"a.test" = "127.0.0.1:1"}`}, HostPorts: {"[1]"}, Publish: {"[2]"},
	Rules:   {`{"a.test" = ["GET /a"]}`, `{"a.test" = ["GET /b"]}`},
	EnvPass: {`["TOKEN"]`}, EnvSet: {`{LD_PRELOAD = "x"}`, `{PATH = "."}`},
	Memory: someNumbers, CPUs: someNumbers, Pids: someNumbers, NoFile: someNumbers, TmpSize: someNumbers,
	Timeout: someNumbers, Cooldown: someNumbers,
	CommandsDeny: someCommands, CommandsAllow: someCommands, CommandsOutside: someCommands,
	CommandsPermit: {`["@dangerous"]`, `["@forge", "@pull-request"]`},
	Credentials:    {`{x = {always = true}}`, `{x = {hosts = ["a.test"]}}`}, UseCredentials: {`["github"]`},
	CooldownExempt: {`["a"]`, `["npm:*"]`}, CooldownRegistries: {`{"a.test" = "npm"}`},
	ImageBase: {`"a:{date}"`}, ImageDebian: {`["http://a.test b"]`}, ImageNPM: {`"http://a.test"`},
	ImagePyPI: {`"http://a.test"`}, ImagePackages: {`["a"]`},
	PodmanImage: {`"a"`, `"b"`}, PodmanRuntime: {`"crun"`, `"runsc"`}, PodmanInit: {`"a"`, `"/b"`},
	MicroVMDriver:   {`"qemu"`, `"firecracker"`},
	KubernetesImage: {`"a"`}, KubernetesContext: {`"a"`, `"b"`}, KubernetesNamespace: {`"a"`, `"b"`},
	KubernetesRuntimeClass: {`"a"`, `"b"`}, KubernetesInit: {`"a"`},
	KubernetesPool: {"0", "3"}, KubernetesIdle: someNumbers, KubernetesStartTimeout: someNumbers,
	KubernetesLifetime: someNumbers,
}

func drawLayer(t *rapid.T, name string) *Layer {
	var text strings.Builder
	for key := range numKeys {
		if key != Tools && rapid.IntRange(0, 2).Draw(t, "set") == 0 {
			fmt.Fprintf(&text, "%s = %s\n", key, rapid.SampledFrom(samples[key]).Draw(t, key.String()))
		}
	}
	file, err := Parse(name, []byte(text.String()), testBase, "")
	if err != nil {
		t.Fatal(err)
	}
	return &file.Layer
}

// abilities lists what a policy lets a command do. It is written from the
// documented meaning of each key, and not from the table that merging uses.
func abilities(p *Policy) map[string]bool {
	can := map[string]bool{}
	for key, risky := range map[Key]string{Fallback: "true", Undo: "false", WorkspaceWritable: "true", TmpExec: "true",
		GPU: "true", Guard: "false", Offline: "false", ImageFloatingBase: "true", Home: "workspace"} {
		can[key.String()] = p.Text(key) == risky
	}
	can["keep a home"] = p.Text(Home) != "ephemeral"
	ranks := map[string]int{
		"landlock": 1, "auto": 2, "native": 2, "podman": 2, "kubernetes": 2, "gvisor": 3, "microvm": 4,
	}
	for rank := range 5 {
		can[fmt.Sprint("run at rank ", rank)] = p.Text(Mode) == "disabled" || ranks[p.Text(Backend)] <= rank
	}
	for _, key := range []Key{
		Read, Write, Unprotect, Map, Allow, Private, Resolve, HostPorts, Publish, Sockets, CAFiles, EnvPass, EnvSet,
		CommandsOutside, Credentials, UseCredentials, ImageBase, ImageDebian, ImageNPM, ImagePyPI, ImagePackages,
		CommandsPermit,
	} {
		for _, entry := range p.Entries(key) {
			can[fmt.Sprint(key, entry.Name, entry.Text)] = true
		}
	}
	for _, key := range []Key{DenyRead, DenyWrite} {
		for _, name := range []string{"/etc", "/home/u/.ssh/key", "/ws/a", "/ws/x/b"} {
			can[fmt.Sprint("pass ", key, name)] = !slices.ContainsFunc(p.Entries(key), func(e Entry) bool {
				return e.Path().Covers(name)
			})
		}
	}
	for _, target := range []Target{
		{Name: "a.test", Port: 443}, {Name: "x.a.test", Port: 1}, {Name: "b.test", Port: 22},
	} {
		_, denied := p.Denies(target)
		can["pass "+target.String()], can["reach "+target.String()] = !denied, p.Reaches(target)
	}
	for _, amount := range []string{"16384", "32768", "65536"} {
		above := func(text string) int { return cmp.Or(len(amount)-len(text), strings.Compare(amount, text)) }
		for _, key := range []Key{Memory, CPUs, Pids, NoFile, TmpSize, Timeout} {
			can[fmt.Sprint(key, amount)] = p.Text(key) == "" || above(p.Text(key)) <= 0
		}
		can["a release younger than "+amount] = above(p.Text(Cooldown)) > 0
	}
	can["a young a"] = p.CooldownWindow() == 0 || exempts(p, "a")
	for _, use := range []string{"git", "npm", "curl", "GET /a", "GET /b"} {
		can["pass denials with "+use] = !slices.ContainsFunc(p.Entries(CommandsDeny), func(e Entry) bool {
			return e.Text == use
		})
		for _, key := range []Key{CommandsAllow, Rules} {
			lists := map[int]bool{}
			for _, entry := range p.Entries(key) {
				lists[entry.ListID] = lists[entry.ListID] || entry.Text == use
			}
			can[fmt.Sprint(key, use)] = !slices.Contains(slices.Collect(maps.Values(lists)), false)
		}
	}
	return can
}

func checkNoMore(t *rapid.T, got, most *Policy, counts func(ability string) bool) {
	allowed := abilities(most)
	for ability, can := range abilities(got) {
		if can && !allowed[ability] && counts(ability) {
			t.Fatalf("gained %q", ability)
		}
	}
}

func TestUntrustedNeverYieldsMoreAccess(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		without := Defaults().Trusted(drawLayer(t, "user"))
		with, err := without.Untrusted(drawLayer(t, "workspace"))
		if err != nil {
			t.Fatal(err)
		}
		checkNoMore(t, with, without, func(string) bool { return true })
		if with.Text(Backend) != without.Text(Backend) && (with.On(Fallback) || with.Text(Backend) == "kubernetes") {
			t.Fatal("the workspace chose a backend that leads to the fallback, or to a cluster")
		}
		flags, ceiling := drawLayer(t, "flags"), drawLayer(t, "ceiling")
		checkNoMore(t, with.Trusted(flags), without.Trusted(flags), func(string) bool { return true })
		checkNoMore(t, with.Trusted(flags).WithCeiling(ceiling), without.Trusted(flags).WithCeiling(ceiling),
			func(string) bool { return true })
	})
}

func TestCeilingBindsEveryLayer(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		ceiling := drawLayer(t, "ceiling")
		alone := Defaults().Trusted(ceiling)
		bound := alone.Trusted(drawLayer(t, "user")).Trusted(drawLayer(t, "flags")).WithCeiling(ceiling)
		checkNoMore(t, bound, alone, func(ability string) bool {
			return strings.HasPrefix(ability, "pass ") || strings.HasPrefix(ability, "limits.") ||
				(strings.HasPrefix(ability, "run at") && ceiling.has(Backend))
		})
		if len(alone.Entries(DenyRead)) > 0 && (!bound.Walled() || bound.On(Fallback)) {
			t.Fatal("the ceiling has a denial, and the walls can be down")
		}
	})
}

func TestCeilingKeepsItsCluster(t *testing.T) {
	ceiling := mustParse(t, "ceiling", `backend = "kubernetes"`)
	for _, weaker := range []string{"none", "landlock"} {
		bound := Defaults().Trusted(ceiling).Trusted(mustParse(t, "user", fmt.Sprintf("backend = %q",
			weaker))).WithCeiling(ceiling)
		if got := bound.Text(Backend); got != "kubernetes" {
			t.Errorf("a user's %s gave %s", weaker, got)
		}
	}
}

func TestMergingChangesNoEarlierPolicy(t *testing.T) {
	testenv.Check(t, func(t *rapid.T) {
		shared := Defaults().Trusted(drawLayer(t, "user"))
		first := shared.Trusted(drawLayer(t, "first"))
		before := fmt.Sprint(shared, first)
		second := drawLayer(t, "second")
		_, _ = shared.Trusted(second).WithCeiling(second).Untrusted(second)
		if after := fmt.Sprint(shared, first); after != before {
			t.Fatalf("%s became %s", before, after)
		}
	})
}

// texts returns a key's values, joined.
func texts(p *Policy, key Key) string {
	var values []string
	for _, entry := range p.Entries(key) {
		values = append(values, strings.TrimPrefix(entry.Name+"="+entry.Text, "=")+strings.Repeat("+", entry.ListID))
	}
	return strings.Join(values, " ")
}

func TestMergeTable(t *testing.T) {
	for _, c := range []struct {
		key                Key
		first, second      string
		trusted, untrusted string
	}{
		{Deny, `["a.test"]`, `["b.test"]`, "a.test b.test", "a.test b.test"},
		{Allow, `["a.test"]`, `["b.test"]`, "a.test b.test", "a.test"},
		{EnvSet, `{A = "1", B = "1"}`, `{A = "2"}`, "B=1 A=2", "A=1 B=1"},
		{CommandsAllow, `["git"]`, `["npm"]`, "npm", "git npm+"},
		{CommandsAllow, `["git"]`, `[]`, "", "git"},
		{Memory, `"1g"`, `"2g"`, "2g", "1g"},
		{Memory, `"1g"`, `"512m"`, "512m", "512m"},
		{Cooldown, "7", "1", "1", "7"},
		{Cooldown, "7", "14", "14", "14"},
		{Backend, `"native"`, `"landlock"`, "landlock", "native"},
		{Backend, `"native"`, `"gvisor"`, "gvisor", "gvisor"},
		{Backend, `"none"`, `"kubernetes"`, "kubernetes", "none"},
		{Offline, "true", "false", "false", "true"},
		{Offline, "false", "true", "true", "true"},
		{Home, `"private"`, `"workspace"`, "workspace", "private"},
	} {
		parse := func(value string) *Layer {
			file, err := Parse("f", []byte(c.key.String()+" = "+value), testBase, "")
			if err != nil {
				t.Fatal(err)
			}
			return &file.Layer
		}
		first := Defaults().Trusted(parse(c.first))
		untrusted, err := first.Untrusted(parse(c.second))
		if got := texts(first.Trusted(parse(c.second)), c.key); err != nil || got != c.trusted ||
			texts(untrusted, c.key) != c.untrusted {
			t.Errorf("%+v: got %q and %q (%v)", c, got, texts(untrusted, c.key), err)
		}
	}
	if _, err := Defaults().Untrusted(mustParse(t, "f", "cooldown.days = 0")); err == nil {
		t.Error("a workspace set the cooldown to zero")
	}
}
