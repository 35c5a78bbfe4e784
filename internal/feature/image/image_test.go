package image

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/feature/agent/published"
	"github.com/cordon/cordon/internal/feature/presets"
	"github.com/cordon/cordon/internal/test/testenv"
)

func sampleLock(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/lock-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFormatOneOpensWhole(t *testing.T) {
	data := sampleLock(t)
	for _, saved := range []string{string(data), "\ufeff" + strings.ReplaceAll(string(data), "\n", "\r\n")} {
		if file, err := parseLock("lock", []byte(saved)); err != nil || string(file.text()) != string(data) {
			t.Error(err)
		}
	}
}

func TestABadLockIsRefused(t *testing.T) {
	for change, want := range map[[2]string]string{
		{`"version": 1`, `"version": 2`}: "update Cordon", {`"claude"`, `"other"`}: "lacks claude",
		{`"pool/`, `"../`}:            "needs a path",
		{`"id": "`, `"id": "a\nRUN `}: "the base needs", {`"name": "docker`, `"name": "--docker`}: "the base needs",
		{"{", "<<<<<<< HEAD\n{"}:           "damaged",
		{`"cutoff": "20`, `"cutoff": "19`}: "after the cutoff",
	} {
		if _, err := parseLock("lock", []byte(strings.Replace(string(sampleLock(t)), change[0], change[1],
			1))); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gave %v", change, err)
		}
	}
}

func TestTheAdministratorsCooldownBindsALockAndItsServers(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/": "", "lock": string(sampleLock(t)),
		"admin/config.toml": "[cooldown]\ndays = 300\nregistries = {'mirror.test/npm' = 'npm'}"})
	host := config.Host{
		Dir: root + "/ws", AdminDir: root + "/admin", Environ: []string{
			"GOPROXY=https://mirror.test/npm/lib,https://mirror.test/go",
		},
	}
	c, err := config.Sources{Features: config.Features{}}.Load(host)
	if err != nil {
		t.Fatal(err)
	}
	r := Unlocked(c, "")
	if err := r.UseLock(root + "/lock"); err != nil || r.Name() == repository+":latest" {
		t.Fatal(r.Name(), err)
	}
	for days, isTaken := range map[int]bool{299: false, 301: true} {
		r.lock.Cutoff = time.Now().AddDate(0, 0, -days)
		if (r.checkCutoff() == nil) != isTaken {
			t.Errorf("a lock of %d days gave %v", days, r.checkCutoff())
		}
	}
	if mirrors := presets.Mirrors(c); len(mirrors) != 1 || mirrors[0].URL.Path != "/go/" {
		t.Error(mirrors)
	}
}

func FuzzParsers(f *testing.F) {
	f.Add(string(sampleLock(f)))
	f.Add("'copy:/archives/0/pool/a%2bb.deb' a_1%3a2_all.deb 5 SHA256:" + strings.Repeat("a", 64))
	f.Add(clearsigned("", "Date: Sat, 11 Jul 2026 10:16:37 UTC", ""))
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := parseLock("lock", []byte(text)); err == nil {
			if again, err := parseLock("lock", file.text()); err != nil || string(again.text()) != string(file.text()) {
				t.Fatal("it changes when it is saved", err)
			}
		}
		if i, r, ok := parseURI(text); ok && (i < 0 || len(r.SHA256) != 64) {
			t.Fatal(i, r)
		}
		if !signedDate(text).IsZero() && !strings.Contains(text, "PGP SIGNATURE") {
			t.Fatal("an unsigned date was taken")
		}
	})
}

func clearsigned(header, body, after string) string {
	return "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA256\n" + header + "\n" + body +
		"\n-----BEGIN PGP SIGNATURE-----\n" + after
}

func TestOnlyASignedDateCounts(t *testing.T) {
	const forged = "Date: Sat, 01 Jan 2000 00:00:00 UTC\n"
	testenv.Check(t, func(t *rapid.T) {
		date := time.Unix(rapid.Int64Range(1e9, 2e9).Draw(t, "date"), 0).UTC()
		line := "Date: " + date.Format(rapid.SampledFrom([]string{time.RFC1123, time.RFC1123Z,
			"Mon, _2 Jan 2006 15:04:05 MST"}).Draw(t, "layout"))
		if got := signedDate(clearsigned("", "Suite: a\n"+line, forged)); !got.Equal(date) {
			t.Fatal(line, got)
		}
		for _, text := range []string{
			forged + clearsigned("", line, ""), clearsigned(forged, line, ""), clearsigned("", "Suite: a", forged),
			line,
		} {
			if got := signedDate(text); !got.IsZero() {
				t.Fatal(text, got)
			}
		}
	})
}

func TestDatedTags(t *testing.T) {
	tags := strings.Fields(
		"a-20260101-slim a-20260301-slim a-20260302-slim a-20260201 b-20260201-slim a-slim a-backports-slim")
	if got := fmt.Sprint(datedTags(tags, "a-{date}-slim", time.Date(2026, 3, 2, 12, 0, 0, 0,
		time.UTC))); got != "[a-20260301-slim a-20260101-slim]" {
		t.Error(got)
	}
}

func TestAnAliasNamesTheRealPackage(t *testing.T) {
	codex := published.Of("codex")
	if name, version := nativeOf(codex,
		map[string]string{codex.Binaries(
			"linux")[0].Package: "npm:@openai/codex@1.0.0-linux"}); name != "@openai/codex" ||
		version != "1.0.0-linux" {
		t.Error(name, version)
	}
}
