package image

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/core/shared/printable"
	"github.com/cordon/cordon/internal/feature/agent/published"
	"github.com/cordon/cordon/internal/feature/program"
)

const inputsLabel = "cordon.inputs"

// builder is the state of one `cordon build` or `cordon lock`.
type builder struct {
	*Recipe
	*choices
	ctx      context.Context
	progress io.Writer
	client   *http.Client
	// cache has downloads, named by their SHA-256. work is a folder in it, and is podman's build context.
	cache, work string
	unlock      func()
}

type step struct {
	what string
	do   func() error
}

// begin waits for any other build to end, and makes an empty build context. The caller must call end.
func (r *Recipe) begin(ctx context.Context, progress io.Writer) (b *builder, err error) {
	b = &builder{Recipe: r, ctx: ctx, progress: progress, choices: r.lock}
	if r.lock == nil {
		cutoff := time.Now().Add(-r.Window).UTC().Truncate(time.Second)
		b.choices = &choices{Cutoff: cutoff, Agents: map[string]release{}}
	}
	if _, _, err := program.ForBackend(r.config, "podman"); err != nil {
		return nil, fmt.Errorf("%w; install podman 4.3 or later", err)
	}
	if r.config.Host.StateDir() == "" {
		return nil, errors.New("there is nowhere to keep the downloads; set HOME or XDG_STATE_HOME")
	}
	roots, err := r.config.Roots()
	b.client = newClient(roots)
	b.cache = hostfs.Resolve(r.cacheDir()).Path
	if err = cmp.Or(err, hostfs.MakeDir(b.cache, 0o700)); err != nil {
		return nil, err
	}
	if hostfs.IsLocked(b.cache) {
		b.say("waiting for another build")
	}
	if b.unlock, err = hostfs.Lock(b.cache); err != nil {
		return nil, err
	}
	b.work = b.cache + "/work"
	// A killed build may have left the folder.
	err = cmp.Or(hostfs.RemoveAll(b.work), os.Mkdir(b.work, 0o755)) //nolint:forbidigo // in the state directory
	if err != nil {
		b.unlock()
		return nil, err
	}
	return b, nil
}

func (b *builder) end() {
	b.client.CloseIdleConnections()
	_ = hostfs.RemoveAll(b.work)
	b.unlock()
}

func (b *builder) say(format string, args ...any) {
	fmt.Fprintln(b.progress, "cordon:", printable.Line(fmt.Sprintf(format, args...)))
}

func (b *builder) run(verb string, steps []step) error {
	b.say("%s: the cutoff is %s", verb, when(b.Cutoff))
	for i, step := range steps {
		b.say("%s %d/%d: %s", verb, i+1, len(steps), step.what)
		if err := b.withPulse(step.do); err != nil {
			return fmt.Errorf("%s: %w", step.what, err)
		}
	}
	return nil
}

// withPulse calls do, and meanwhile prints the time taken, to show that a silent step such as a pull is still alive.
func (b *builder) withPulse(do func() error) error {
	const every = 10 * time.Second
	began := time.Now()
	done := make(chan error)
	pulse := time.NewTicker(every)
	defer pulse.Stop()
	go func() { done <- do() }()
	for {
		select {
		case err := <-done:
			return err
		case <-pulse.C:
			b.say("  %v so far", time.Since(began).Round(time.Second))
		}
	}
}

func when(t time.Time) string { return t.UTC().Format("2006-01-02 15:04 UTC") }

// resolving returns the steps that make the choices, if no lock has made them.
func (b *builder) resolving() []step {
	return []step{
		{"choosing the base", b.chooseBase},
		{"choosing Debian's packages", b.chooseDebian},
		{"choosing uv", b.chooseUV},
		{"choosing the agents", func() error {
			for _, agent := range published.All {
				if err := b.chooseAgent(agent); err != nil {
					return fmt.Errorf("%s: %w", agent.Name, err)
				}
			}
			return b.check()
		}},
	}
}

// Build replaces the image. If it fails, the old image stays. With unlessThere, it does nothing if the image exists,
// as it may once another process's build has ended.
func (r *Recipe) Build(ctx context.Context, progress io.Writer, unlessThere bool) error {
	if !hostfs.Resolve(r.binary).IsProgram() {
		return fmt.Errorf("the image needs Cordon's binary for Linux at %s; "+
			"put this version's there, or name it in podman.init", r.binary)
	}
	if err := r.checkCutoff(); err != nil {
		return err
	}
	b, err := r.begin(ctx, progress)
	if err != nil {
		return err
	}
	defer b.end()
	if _, err := r.inspect(r.Name()); err == nil && unlessThere {
		return nil
	}
	steps := []step{{"getting the base", b.getBase}}
	if r.lock == nil {
		steps = b.resolving()
	}
	return b.run("build", append(steps, step{"downloading", b.gather}, step{"installing", b.install}))
}

// gather fills podman's build context. No file name there comes from a lock or a server.
//
//nolint:forbidigo // in the state directory
func (b *builder) gather() error {
	var wanted []download
	for i, a := range b.Debian {
		for j, r := range a.Packages {
			wanted = append(wanted, download{r, below(b.mirrorOf(a), r.Path), fmt.Sprintf("%d-%d.deb", i, j)})
		}
	}
	for _, agent := range published.All {
		r := b.Agents[agent.Program]
		wanted = append(wanted, download{r, below(b.npmRegistry(), r.Path), agent.Program + ".tgz"})
	}
	wheel, err := b.wheelURL()
	if err == nil {
		err = b.downloadAll(append(wanted, download{b.UV, wheel, "uv.whl"}))
	}
	if err != nil {
		return err
	}
	binary, err := hostfs.OpenRegular(b.binary)
	if err != nil {
		return err
	}
	defer binary.Close()
	lock := lockFile{lockVersion, map[string]*choices{runtime.GOARCH: b.choices}}
	return errors.Join(
		b.unpackUV(),
		save(b.work+"/cordon", binary),
		os.WriteFile(b.work+"/lock.json", lock.text(), 0o644),
		os.WriteFile(b.work+"/install", []byte(installScript()), 0o644),
	)
}

func (b *builder) unpackUV() error {
	wheel, err := zip.OpenReader(b.work + "/uv.whl")
	if err != nil {
		return fmt.Errorf("%s: %w", b.UV.Path, err)
	}
	defer wheel.Close()
	for _, name := range []string{"uv", "uvx"} {
		program, err := wheel.Open("uv-" + b.UV.Version + ".data/scripts/" + name)
		if err == nil {
			err = errors.Join(save(b.work+"/"+name, program), program.Close())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", b.UV.Path, err)
		}
	}
	return nil
}

// installScript runs in the container. Its text is among the Inputs, so any change makes existing images stale.
func installScript() string {
	var script strings.Builder
	script.WriteString(`export DEBIAN_FRONTEND=noninteractive
umask 022
cd /context
set -- ./*.deb
if [ -e "$1" ]; then
	apt-get install -qq -y --no-install-recommends -o APT::Sandbox::User=root ` +
		`-o Dir::Etc::SourceList=/dev/null -o Dir::Etc::SourceParts=/dev/null ` +
		`"$@" >/tmp/log 2>&1 || { tail -20 /tmp/log; exit 1; }
	rm /tmp/log
fi
install -m 755 uv uvx cordon ` + Programs + `
install -D -m 644 lock.json /usr/local/share/cordon/cordon.lock.json
agent() {
	mkdir -p "/opt/$1"
	tar -xzf "$1.tgz" -C "/opt/$1" --strip-components=1 --no-same-owner --no-same-permissions
	chmod -R a+rX "/opt/$1"
	chmod 755 "/opt/$1/$2"
	ln -sf "/opt/$1/$2" ` + Programs + `$1
}
`)
	for _, agent := range published.All {
		fmt.Fprintln(&script, "agent", agent.Program, agent.Binaries("linux")[0].File)
	}
	return script.String()
}

// install has podman build the image from the build context, with no network.
//
//nolint:forbidigo // in the state directory
func (b *builder) install() error {
	steps := "FROM " + b.Base.ID + "\nUSER 0\nRUN --mount=type=bind,target=/context sh -eu /context/install\n"
	if err := os.WriteFile(b.work+"/Containerfile", []byte(steps), 0o644); err != nil {
		return err
	}
	args := append(b.contained("build"),
		"--layers=false", "--force-rm", "--label="+inputsLabel+"="+b.Inputs(), "--tag="+b.Name(), b.work)
	_, err := b.podman(b.ctx, nil, args...)
	if err == nil {
		b.prune()
	}
	return err
}
