package layout

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/journal"
	"github.com/cordon/cordon/internal/feature/disguise"
	"github.com/cordon/cordon/internal/test/testenv"
)

const token = "API_TOKEN=made-up-9f31c07b\n"

func configFor(t *testing.T, files map[string]string) *config.Config {
	root := testenv.Tree(t, files)
	c, err := config.Load(config.Host{Dir: root + "/ws", Home: root + "/home"}, "", "", "")
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func planFor(t *testing.T, c *config.Config, shape Shape) *Plan {
	plan, err := New(c, shape, Secrets{Disguiser: disguise.Files{}})
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func TestWhatASandboxWroteIsNoSecret(t *testing.T) {
	c := configFor(t, map[string]string{"ws/a/.env": token, "ws/b/.env": token})
	_ = os.MkdirAll(c.RecordsDir(), 0o700)
	if err := journal.NewMemory(c.RecordsDir()).NoteWritten(c.Workspace+"/a/.env", []byte(token)); err != nil {
		t.Fatal(err)
	}
	if plan := planFor(t, c, Shape{}); !plan.Sees(c.Workspace+"/a/.env") || plan.Sees(c.Workspace+"/b/.env") {
		t.Errorf("got the masks %q", plan.Masks)
	}
}

func TestOnlyTheGuardReplacesPins(t *testing.T) {
	c := configFor(t, map[string]string{"ws/a/.env": token})
	for shape, want := range map[Shape]bool{
		{Guarded: true}: false, {}: true, {Guarded: true, Unmounted: true, Scratch: "/scratch"}: true,
	} {
		if planFor(t, c, shape).IsPinned(c.Workspace+"/a") != want {
			t.Errorf("%+v: want a pin: %v", shape, want)
		}
	}
}

func TestGitsConfigIsExplainedWhereNoCopyCanBeShown(t *testing.T) {
	c := configFor(t, map[string]string{"ws/.git/config": "[remote \"a\"]\nurl = https://a:made-up-9f31c07b@a.test\n"})
	plan := planFor(t, c, Shape{Unmounted: true, Scratch: "/scratch"})
	if !strings.Contains(fmt.Sprint(plan.Warnings), "--read .git/config") || plan.planner.ignoreList() != "" {
		t.Errorf("got %q, and the ignore list %q", plan.Warnings, plan.planner.ignoreList())
	}
}

func TestAHeapOfCredentialFilesShowsNone(t *testing.T) {
	files := map[string]string{}
	for i := range mostSecrets {
		files[fmt.Sprintf("ws/%d.env", i)] = token
	}
	c := configFor(t, files)
	plan := planFor(t, c, Shape{Guarded: true, Image: true})
	for name := range files {
		if plan.Sees(path.Dir(c.Workspace) + "/" + name) {
			t.Fatalf("%s is shown", name)
		}
	}
	_ = os.WriteFile(c.Workspace+"/.env", []byte(token), 0o600)
	if _, err := New(c, Shape{Guarded: true}, Secrets{}); err == nil {
		t.Error("there is no limit")
	}
}

func TestANewSecretOutdatesAPlan(t *testing.T) {
	c := configFor(t, map[string]string{"ws/a/b/.env": "PORT=80\n", "ws/.env": token, "ws/node_modules/a/": ""})
	plan := planFor(t, c, Shape{Guarded: true})
	plan.Watch()
	want := []string{c.Workspace, c.Workspace + "/a", c.Workspace + "/a/b"}
	if got := plan.SearchedFolders(); !slices.Equal(got, want) {
		t.Errorf("searched %q", got)
	}
	for _, step := range []struct {
		name, text             string
		isOutdated, isTooLoose bool
	}{
		{"a/b/.env", "PORT=81\n", false, false}, {".env", token + token, true, false}, {"a/b/.env", token, true, true},
	} {
		_ = os.WriteFile(c.Workspace+"/"+step.name, []byte(step.text), 0o600)
		if (plan.WhyOutdated() != "") != step.isOutdated || (plan.WhyTooLoose() != "") != step.isTooLoose {
			t.Errorf("%+v: got %q and %q", step, plan.WhyOutdated(), plan.WhyTooLoose())
		}
	}
}
