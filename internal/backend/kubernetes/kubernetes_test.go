package kubernetes

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/backend/kubernetes/keeper"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

func TestEachFileHasAVolumeThatCoversNoSystemFolder(t *testing.T) {
	names := rapid.SliceOfN(rapid.SampledFrom([]string{"home", "tmp", "usr", "lib64", "var", "a", "a-b"}), 1, 3)
	grant := rapid.Custom(func(t *rapid.T) link.Mount {
		name := "/" + strings.Join(names.Draw(t, "names"), "/")
		return link.Mount{Op: link.Bind, Flags: rapid.SampledFrom([]link.Flags{0, link.IsFile}).Draw(t, "flags"),
			Path: name, Source: name}
	})
	testenv.Check(t, func(t *rapid.T) {
		grants := rapid.SliceOfN(grant, 1, 3).Draw(t, "grants")
		slices.SortFunc(grants, func(a, b link.Mount) int { return strings.Compare(a.Path, b.Path) })
		volumes, err := volumesFor(grants)
		if err != nil {
			if !slices.ContainsFunc(grants, func(m link.Mount) bool {
				return strings.Count(m.Path, "/") == 1 || keeper.IsSystem("/"+strings.Split(m.Path, "/")[1])
			}) {
				t.Fatal(err)
			}
			return
		}
		for _, m := range grants {
			if !slices.ContainsFunc(volumes, func(v volume) bool { return paths.Within(m.Path, v.Path) }) {
				t.Fatalf("%s is in none of %v", m.Path, volumes)
			}
		}
		for _, v := range volumes {
			if slices.Contains([]string{"/", "/usr", "/lib64", "/var"}, v.Path) {
				t.Fatalf("%s is covered", v.Path)
			}
		}
	})
}

func TestOnlyAPolicyThatDeniesAllCounts(t *testing.T) {
	const both = `"policyTypes":["Ingress","Egress"]`
	for spec, want := range map[string]bool{
		both: true, both + `,"podSelector":{}`: true, `"policyTypes":["Ingress"]`: false,
		both + `,"egress":[{}]`: false, both + `,"ingress":[{}]`: false,
		both + `,"podSelector":{"matchLabels":{"a":"b"}}`: false,
		both + `,"podSelector":{"matchExpressions":[{}]}`: false, both + ",": false,
	} {
		if deniesAll([]byte(`{"spec":{`+spec+`}}`)) != want {
			t.Errorf("%s: want %v", spec, want)
		}
	}
	if !deniesAll(denyAll()) {
		t.Error("Cordon's own does not count")
	}
}

func TestAPodsStatusIsRead(t *testing.T) {
	state := func(text string) string { return `"status":{"containerStatuses":[{"state":` + text + `}]}` }
	for pod, want := range map[string]string{
		state(`{"running":{}}`): "running", state(`{"waiting":{"reason":"ContainerCreating"}}`): "waiting",
		state(`{"terminated":{"reason":"OOMKilled"}}`): "ran out of memory",
		`"status":{"phase":"Failed","reason":"Evicted","message":"The node was low. "}`: "was evicted (The node " +
			"was low.)",
		`"status":{"phase":"Failed","reason":"OutOfpods"}`:                                "has failed (OutOfpods)",
		`"spec":{"volumes":[{"name":"token","projected":{}}]},` + state(`{"running":{}}`): "has added the volume token",
		`"spec":{"initContainers":[{"name":"mesh"}]},` +
			state(`{"running":{}}`): "has added the container mesh",
	} {
		var s status
		if err := json.Unmarshal([]byte("{"+pod+"}"), &s); err != nil {
			t.Fatal(err)
		}
		isRunning, err := s.check()
		got := map[bool]string{true: "running", false: "waiting"}[isRunning]
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: %s, want %s", pod, got, want)
		}
	}
}

func TestOnlyAProgramForLinuxIsSent(t *testing.T) {
	dir := testenv.Tree(t, map[string]string{
		"arm": "\x7fELF" + strings.Repeat("\x00", 14) + "\xb7\x00", "script": "#!/bin/sh\necho not a program",
		"short": "\x7fELF",
	})
	for name, want := range map[string]string{dir + "/arm": "arm64", dir + "/script": "", dir + "/short": "", dir: "",
		os.DevNull: ""} {
		if got := architectureOf(name); got != want {
			t.Errorf("%s: %q", name, got)
		}
	}
}
