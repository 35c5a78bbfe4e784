package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

const workFiles = 5000

// workload is a command that writes many files, with the most that the guard may slow it by.
type workload struct {
	name    string
	most    float64
	prepare func(dir string) error
	setup   string
	reset   string
	argv    []string
}

func tarWorkload(files int) workload {
	return workload{
		name: "tar", most: 2, prepare: func(dir string) error { return writeSources(dir+"/src", files) },
		setup: "git init -q; tar cf src.tar src", reset: "rm -rf src; sync", argv: []string{"tar", "xf", "src.tar"},
	}
}

func workloads() []workload {
	return []workload{{
		name: "git", most: 1.25, prepare: func(dir string) error { return writeSources(dir+"/src", workFiles) },
		setup: `git init -q -b empty; git config user.name bench; git config user.email bench@example.com
			git commit -q --allow-empty -m empty
			git checkout -qb full; git add .; git commit -qm full; git gc -q`,
		reset: "git checkout -q empty; sync", argv: []string{"git", "checkout", "-q", "full"},
	}, tarWorkload(workFiles), {
		name: "go", most: 1.1, prepare: writeGoModule, setup: "git init -q",
		// A change to the package that all others import has them all compiled again.
		reset: `echo "package p0; const Stamp = $(date +%s%N)" > p0/stamp.go; rm -f app`,
		argv:  []string{"go", "build", "-buildvcs=false", "-o", "app", "."},
	}, {
		name: "npm", most: 1.1, prepare: writePackages,
		setup: `git init -q; cd packages; for p in *; do tar czf $p.tgz $p; rm -r $p; done; cd ..
			echo '{"name": "app"}' > package.json
			npm install --offline --no-audit --cache .cache --no-update-notifier ./packages/*.tgz`,
		reset: "rm -rf node_modules; sync",
		argv:  strings.Fields("npm ci --offline --no-audit --no-fund --no-update-notifier --cache .cache"),
	}}
}

func (b *bench) guard() error {
	for _, w := range workloads() {
		if !b.wants(w.name) {
			continue
		}
		plain, guarded, err := b.subjects(w, w.name)
		if err == nil {
			err = measure(b.rounds/20+1, plain, guarded)
		}
		if err != nil {
			return err
		}
		title := strings.Join(w.argv[:2], " ")
		fmt.Printf("%s: plain %.0f ms, cordon %.0f ms\n", title, plain.median(), guarded.median())
		b.atMost("cordon / plain, "+w.name, guarded.median()/plain.median(), w.most)
	}
	if !b.wants("scale") {
		return nil
	}
	plainFew, few, err := b.subjects(tarWorkload(workFiles), "few")
	plainMany, many, manyErr := b.subjects(tarWorkload(10*workFiles), "many")
	if err = errors.Join(err, manyErr); err == nil {
		err = measure(b.rounds/60+1, plainFew, few, plainMany, many)
	}
	if err == nil {
		fmt.Printf("ten times the files take plain tar %.2f times as long\n", plainMany.median()/plainFew.median())
		b.atMost("cordon, tar of ten times the files", many.median()/few.median(), 10)
	}
	return err
}

func (b *bench) subjects(w workload, folder string) (plain, guarded *subject, err error) {
	dir := filepath.Join(b.scratch, folder)
	if err = w.prepare(dir); err == nil {
		err = command(dir, "sh", "-ec", w.setup)
	}
	return &subject{dir: dir, every: 1, reset: w.reset, argv: w.argv},
		&subject{dir: dir, every: 1, reset: w.reset, argv: append([]string{b.cordon, "run", "--"}, w.argv...)}, err
}

func writeFile(name, content string) error {
	return errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(content), 0o644))
}

// writeSources writes files like source code: 4 KiB of words on average, 20 to a folder.
func writeSources(dir string, files int) (err error) {
	random := rand.New(rand.NewPCG(1, uint64(files)))
	for i := 0; i < files && err == nil; i++ {
		var text strings.Builder
		for size := random.IntN(8 << 10); text.Len() < size; {
			fmt.Fprintf(&text, "\tvalue%d = call%d(argument%d)\n", random.IntN(100), random.IntN(100), random.IntN(100))
		}
		err = writeFile(fmt.Sprintf("%s/%d/%d/%d.js", dir, i/400, i/20, i), text.String())
	}
	return err
}

func writeGoModule(dir string) error {
	const packages = 40
	main := "package main\n\nimport \"fmt\"\n"
	calls := ""
	err := errors.Join(
		writeFile(dir+"/go.mod", "module app\n"),
		writeFile(dir+"/p0/stamp.go", "package p0; const Stamp = 0"),
	)
	for i := 1; i <= packages; i++ {
		source := fmt.Sprintf("package p%d\n\nimport (\"app/p0\"; \"fmt\")\n", i)
		for function := range 100 {
			source += fmt.Sprintf("func F%d(n int) string { return fmt.Sprint(n*%d, p0.Stamp) }\n", function, function)
		}
		main += fmt.Sprintf("import \"app/p%d\"\n", i)
		calls += fmt.Sprintf("p%d.F1(1), ", i)
		err = errors.Join(err, writeFile(fmt.Sprintf("%s/p%d/p.go", dir, i), source))
	}
	return errors.Join(err, writeFile(dir+"/main.go", main+"func main() { fmt.Println("+calls+") }\n"))
}

func writePackages(dir string) (err error) {
	const packages = 200
	for i := range packages {
		folder := fmt.Sprintf("%s/packages/p%d", dir, i)
		manifest := fmt.Sprintf(`{"name": "p%d", "version": "1.0.0"}`, i)
		err = errors.Join(err, writeSources(folder, workFiles/packages), writeFile(folder+"/package.json", manifest))
	}
	return err
}
