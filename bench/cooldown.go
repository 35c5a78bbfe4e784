package main

import (
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/test/testenv/registries"
)

func (b *bench) cooldown() error {
	const packages, versions, largeVersions = 100, 40, 3000
	server, wanted := &registries.Server{}, map[string]string{}
	add := func(name string, count, size int) {
		for i := range count {
			server.Releases = append(server.Releases, registries.Release{
				Name: name, Version: fmt.Sprintf("1.%d.0", i), Published: registries.DaysAgo(count - i),
				Manifest: map[string]any{"description": strings.Repeat("text ", size/5)},
			})
		}
	}
	for i := range packages {
		add(fmt.Sprint("lib", i), versions, 1500)
		wanted[fmt.Sprint("lib", i)] = "^1.0.0"
	}
	add("large", largeVersions, 10_000)
	site := httptest.NewTLSServer(server)
	defer site.Close()
	dir := b.scratch + "/cooldown"
	manifest, _ := json.Marshal(map[string]any{"dependencies": wanted})
	root := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})
	err := errors.Join(
		os.Mkdir(dir, 0o700),
		os.WriteFile(dir+"/package.json", manifest, 0o600),
		os.WriteFile(dir+"/root.pem", root, 0o600),
	)
	if err != nil {
		return err
	}
	plain := []string{
		"env", "npm_config_registry=https://example.com/npm/", b.cordon, "run", "--allow", "@npm",
		"--resolve", "example.com=" + site.Listener.Addr().String(), "--ca-file", "root.pem",
	}
	cooled := append(slices.Clip(plain), "--cooldown=7")
	install := func(run []string) *subject {
		const script = "env -u npm_config_cafile npm install --cache /tmp/npm --no-audit --no-update-notifier " +
			"--globalconfig /none --fetch-retries 0"
		argv := append(slices.Clip(run), "-c", script)
		return &subject{dir: dir, every: 1, reset: "rm -rf node_modules package-lock.json", argv: argv}
	}
	without, with := install(append(slices.Clip(plain), "--env", "NODE_EXTRA_CA_CERTS=root.pem")), install(cooled)
	if err := measure(max(b.rounds/20, 1), without, with); err != nil {
		return err
	}
	fmt.Printf("npm install: %.0f ms, and %.0f ms with a cooldown\n", without.median(), with.median())
	b.atMost("npm install, cooldown / plain gateway", with.median()/without.median(), 1.2)

	var peaks [2]float64
	for i, name := range []string{"lib0", "large"} {
		script := "curl -fso /tmp/it https://example.com/npm/" + name + " && echo && read line; true"
		cmd := exec.Command(cooled[0], append(cooled[1:], "-c", script)...)
		cmd.Dir = dir
		if peaks[i], err = peakWhileWaiting(cmd); err != nil {
			return err
		}
	}
	b.atMost("MiB more for a listing of 30 MB", peaks[1]-peaks[0], 10)
	return nil
}
