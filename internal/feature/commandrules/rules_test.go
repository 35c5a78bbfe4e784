package commandrules

import (
	"path"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/core/host/policy"
	"github.com/cordon/cordon/internal/core/shared/link"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/test/testenv"
)

const workspace = "/home/u/ws"

func rulesOf(list link.CommandList, texts ...string) *Rules {
	spec := link.Commands{Workspace: workspace, Home: "/home/u", Path: []string{"/usr/bin", workspace + "/.venv/bin"},
		Writable: []link.Rule{{Path: "/srv/out"}}}
	for _, text := range texts {
		spec.Rules = append(spec.Rules, link.CommandRule{List: list, Text: text, Origin: "f:1"})
	}
	return New(spec)
}

// expect takes scripts with " ¦ " or a line end between them. ⏎ is a line end within one.
func expect(t *testing.T, rules *Rules, want Outcome, scripts string) {
	t.Helper()
	for script := range strings.SplitSeq(strings.ReplaceAll(strings.TrimSpace(scripts), " ¦ ", "\n"), "\n") {
		script = strings.NewReplacer("⏎", "\n", "‘", "`").Replace(strings.TrimSpace(script))
		if got := rules.Script(script, workspace); got.Outcome != want {
			t.Errorf("%s: got %+v, want outcome %d", script, got, want)
		}
	}
}

func TestEachSet(t *testing.T) {
	samples := map[string]string{
		"@remote-git": `git push ¦ git send-email x ¦ git svn dcommit ¦ git remote -v set-url o u
			git config --global a.b c ¦ git config --system --unset a.b
			git config set --global a.b c ¦ git config remote.origin.url x ¦ git subtree push -P x ¦ git lfs push
			git config --global -e`,
		"@forge": `gh pr create ¦ glab mr merge ¦ hub push`,
		"@direct-api": `curl https://api.anthropic.com/v1/messages ¦ wget -qO- API.OpenAI.com./v1
			curl --url=https://u:p@api.github.com:443/user
			curl -H "A: $t" --url https://gitlab.com/x/../api/v4 ¦ curl "https://api.github.com/$p"
			curl https://api%2egithub.com ¦ curl https://x.openai.azure.com`,
		"@remote-shell": `ssh h ls ¦ scp a h: ¦ sftp h ¦ rsync -a . h:/x ¦ rsync rsync://h/x . ¦ nc h 1
			echo > /dev/tcp/h/1 ¦ exec 3<>/dev/tcp/$h/1 ¦ ssh h "git-upload-pack 'x'; id ''"`,
		"@publish": `npm publish ¦ npm --registry x pub ¦ pnpm -r publish ¦ yarn npm publish
			yarn workspace a publish ¦ cargo +nightly publish ¦ gem push x
			python3.12 -m twine upload x ¦ pip3 install --break-system-packages x ¦ python -Impip install x --system
			uv pip install --system x ¦ ./mvnw clean deploy
			node /usr/lib/node_modules/npm/bin/npm-cli.js publish ¦ uv tool run twine upload x
			corepack pnpm publish ¦ ./gradlew :a:publish ¦ PIP_BREAK_SYSTEM_PACKAGES=1 pip install x`,
		"@cloud": `aws s3 ls ¦ gcloud auth list ¦ az login ¦ terraform apply ¦ npx wrangler@3 deploy
			uvx awscli s3 ls`,
		"@containers": `docker ps ¦ podman run x ¦ kubectl get pods ¦ helm install x`,
		"@privilege":  `sudo ls ¦ su ¦ doas ls ¦ pkexec ls ¦ chmod u+s x ¦ chmod 4755 x`,
		"@destructive": `rm -rf / ¦ rm -rf /* ¦ rm -rf ~ ¦ rm -rf "$HOME/x" ¦ rm ../x ¦ rm -r a/../../b
			rm -- /etc/x ¦ cd / && rm -rf usr ¦ cd .. || exit; rm x ¦ rm -rf /tmp
			find / -delete ¦ find ~ -exec rm {} + ¦ dd if=x of=/dev/sda ¦ mkfs.ext4 /dev/sda1 ¦ shred /etc/x
			chmod -R 777 /etc ¦ mv x /etc ¦ mv -t/etc x ¦ find /etc -execdir rm passwd \; ¦ echo > /dev/sda
			env -C / rm x`,
	}
	var names []string
	for _, set := range sets {
		names = append(names, set.name)
		expect(t, rulesOf(link.DenyList, set.name), Denied, samples[set.name])
		expect(t, rulesOf(link.DenyList, paths.Dangerous), Denied, samples[set.name])
		others := slices.DeleteFunc(slices.Clone(policy.CommandSets), func(name string) bool {
			return name == set.name
		})
		expect(t, rulesOf(link.DenyList, others...), Approved, samples[set.name])
	}
	if !slices.Equal(names, policy.CommandSets) {
		t.Errorf("the sets are %v, and the policy takes %v", names, policy.CommandSets)
	}
}

func TestOrdinaryWorkPasses(t *testing.T) {
	expect(t, rulesOf(link.DenyList, paths.Dangerous), Approved, `
		git commit -m "git push" ¦ git stash push ¦ git -C push status ¦ git -p log push ¦ git commit -m "$msg"
		git log --grep=push ¦ git pull ¦ git remote add o u
		git config user.name x ¦ git config --global --get a.b ¦ git config --global user.name
		git config --get remote.origin.url ¦ git -c user.name="$n" commit
		echo git push ¦ echo 'sudo rm -rf /' # git push ¦ grep -r "git push" . | wc -l
		cat <<'E'⏎git push $(git push)⏎E ¦ which docker ¦ command -v docker ¦ man ssh
		npm run publish ¦ npm --silent run publish ¦ npm install docker ¦ pip install -r requirements.txt
		cargo build --release ¦ go test ./... 2>&1 | tail
		curl https://example.com/api.github.com ¦ curl -d "see api.github.com" localhost:3000
		curl -o "$f" "https://example.com/$p" ¦ curl https://gitlab.com/a/b
		curl -H "Authorization: $t" 'http://[::1]:80/' ¦ curl https://api.github.com.example.com ¦ rsync -a a/ b/c:d
		ssh -o SendEnv=X git@h "git-upload-pack '/r'"
		rm -rf build node_modules/* ./*.o ¦ rm -rf "$PWD/x" /tmp/x.$$ "$TMPDIR/y" /srv/out/a ¦ cd a && rm -rf ../b
		(cd /; ls); rm x ¦ cd / | rm x ¦ cp /etc/hosts .
		mkdir a && cd a && ls && rm ../b ¦ find . -name '*.o' -delete ¦ find . -exec rm {} \; ¦ find /usr -name x
		dd if=/dev/zero of=/dev/null ¦ chmod +x a ¦ chmod 2775 a
		for f in *.c; do gcc "$f" > "$f.log"; done ¦ ls | xargs git add ¦ FOO=$BAR make ¦ env A="$b" make
		timeout 5 make ¦ bash build.sh ¦ python3 -c 'print(1)'
		if [ -f x ]; then echo $x; elif [[ $y == a* ]]; then :; fi ¦ f() { ls "$@"; }; f x ¦ echo $((1+2)) {1..3}
		python docker.py ¦ trap 'rm -f x' EXIT ¦ trap - EXIT
		GIT_PAGER=cat git log ¦ export PATH="$PWD/bin:$PATH" ¦ x=(a b); echo "${x[@]}" ¦ tar xf "$f" ¦ sed -n 1p x
		bash --version
		cd /usr && chmod 644 /home/u/ws/f ¦ cd / && truncate -s 0 /home/u/ws/f ¦ curl "http://localhost:$PORT/a"
		curl -sd '{"a":1}' localhost ¦ printf %s '[ ] ‘a‘' ¦ find . -execdir rm {} +`)
}

func TestNoSpellingHidesACommand(t *testing.T) {
	rules := rulesOf(link.DenyList, "git push")
	expect(t, rules, Denied, `
		ls; git push ¦ ls && git push ¦ ls || git push & ¦ ls | git push ¦ (git push) ¦ { git push; } ¦ ! git push
		time git push ¦ coproc git push ¦ ls⏎git push⏎(
		echo $(git push) ¦ echo "‘git push‘" ¦ cat <(git push) ¦ x=$(git push) ¦ echo ${x:-$(git push)}
		echo > $(git push) ¦ cat <<E⏎$(git push)⏎E ¦ [[ $(git push) ]]
		if git push; then :; fi ¦ if :; then :; else git push; fi ¦ while :; do git push; done
		case x in x) git push;; esac ¦ f() { git push; } ¦ export x=$(git push)
		"git" 'push' ¦ g\it pu""sh ¦ $'\x67it' $'pu\163h' ¦ git \⏎push ¦ {git,push} ¦ git {,push}
		/usr/bin/git push ¦ ./git push ¦ GIT push ¦ git-push ¦ "$d"/git push
		git -C x -c a=b push ¦ git --git-dir x --no-pager --work-tree=y push ¦ git -C "$d" push ¦ git push $x
		git -c alias.p=push p ¦ git -c 'alias.p=!git push' p
		sh -c 'git push' ¦ bash -eo pipefail -lc "sh -c 'git push'" ¦ sh -c -- 'git push' ¦ bash <<< 'git push'
		sh <<E⏎git push⏎E ¦ sh -c "git push $x" ¦ busybox sh -c 'git push'
		env git push ¦ env -i -u A B=c git push ¦ env -S 'git push' ¦ env - git push ¦ A=b git push
		command -p git push ¦ exec git push ¦ exec -a git-push git
		nice -n5 nohup timeout -s KILL 5 git push ¦ timeout --sig KILL 5 git push ¦ sudo -u x git push
		flock x -c 'git push' ¦ su x -c 'git push' ¦ watch git push ¦ uv run git push
		xargs git push ¦ xargs -n 1 -I{} git push {} ¦ xargs -0r sh -c 'git push'
		find . -exec ls \; -execdir git push \; ¦ fd -x git push ¦ /lib/ld-linux.so.2 /usr/bin/git push
		eval git push ¦ trap 'git push' EXIT ¦ git rebase -ix 'git push' ¦ git submodule foreach git push
		git bisect run git push ¦ git -c core.pager='git push' log
		tar xf x --to-com='git push' ¦ tar xIf 'git push' x ¦ tar c --checkpoint-action=exec='git push'
		ssh -o 'ProxyCommand git push' h ¦ EDITOR='git push' git commit
		sh /dev/./stdin <<< 'git push' ¦ bash -n +n <<< 'git push' ¦ xargs -eI git push ¦ sed -n '1e git push'
		fd -Hx git push
		echo a`+"\r"+`# ; git push`)
	expect(t, rules, Unsure, `
		$cmd ¦ "$cmd" x ¦ $(echo git) push ¦ git $x ¦ git "$x" ¦ git p"$x" ¦ git pu?h ¦ git [p]ush ¦ gi[t] push
		git -C $d status ¦ git "$x" y push ¦ git pus{a..z} ¦ git "$@"
		eval "$x" ¦ eval ls ¦ sh -c "$x" ¦ echo x | sh ¦ bash < x ¦ bash <(echo x) ¦ . x ¦ xargs git ¦ xargs env
		xargs -I@ sh -c @ ¦ find . -exec {} \; ¦ env $x ls ¦ timeout $t ls
		alias g=git ¦ hash -p /usr/bin/git g ¦ git -c "$x" p ¦ git --config-env=alias.p=X p
		GIT_CONFIG_KEY_0=alias.p git p ¦ BASH_ENV=x bash y ¦ echo "${x@P}" ¦ echo (
		echo "${x:-'$(git push)'}" ¦ echo "${x+'‘git push‘'}" ¦ jobs -x git push ¦ echo x | sh //dev/stdin
		x='a[$(git push)]'; ((x)) ¦ printf -v 'a[$(git push)]' x ¦ [[ 'a[$(git push)]' -eq 1 ]]
		echo $(('$(git push)')) ¦ git $'\x70us\150\0'`)
	expect(t, rules, Approved, `git s"$x" ¦ git add $x ¦ git -C "$d" status ¦ git '$x' ¦ git pu\?h ¦ git *.c`)
}

func TestOwnRules(t *testing.T) {
	rules := rulesOf(link.DenyList, "rm -rf", "git push --force", "tool deploy prod*", "{a,b} *", "./run.sh", "> .env",
		"npm test:*", "find -delete")
	expect(t, rules, Denied, `rm -rf x ¦ rm x -f -R ¦ rm --recursive --force x ¦ rm -vfr x ¦ git push o --force
		git push -uf ¦ tool -x y --z deploy production
		a ¦ b c ¦ ./run.sh ¦ bash sub/../run.sh ¦ ls >> ./.env ¦ npm test ¦ find -delete`)
	expect(t, rules, Approved, `rm -r x ¦ rm -r -- -f ¦ git push ¦ git push --force-with-lease ¦ tool deploy test
		tool x deploy prod ¦ sub/run.sh ¦ cat .env ¦ find -depth -ls`)
	expect(t, rules, Unsure, `rm -r $x ¦ ls > "$f"`)
	expect(t, rulesOf(link.DenyList, paths.Dangerous), Unsure, `rm -rf "$d" ¦ ls | xargs rm ¦ cd "$d" && rm x
		cd a; rm ../b ¦ TMPDIR=/etc; rm $TMPDIR/x
		for i in 1 2; do rm x; cd ..; done ¦ curl "$u" ¦ curl -K x ¦ curl 'https://api.{github}.com'
		f() { rm x; cd /; }`)
}

func TestABundleEndsAtAValue(t *testing.T) {
	rules := rulesOf(0, "git clone", "git rebase", "git grep", "tar", "make", "scp")
	expect(t, rules, Approved, `git clone -bfeature r ¦ git -C x clone -qbfix/cache r ¦ git rebase -Xfix a
		git grep -eOpen ¦ tar -xfINFO.tar ¦ make -CEXT ¦ git clone -b=u r`)
	expect(t, rules, Denied, `git clone -qu id r ¦ git clone -quid r ¦ git clone -bx -u id r ¦ git clone -qca.b=c r
		git rebase -ix id ¦ tar -xIid -f x ¦ make -sEx ¦ scp -poProxyCommand=id a b`)
	rules = rulesOf(link.DenyList, "git push --force", "git commit -n", "git clone -u", "rm -rf")
	expect(t, rules, Approved, `git push -ofoo ¦ git commit -amnote ¦ git clone -bfeature r`)
	expect(t, rules, Denied, `git push -fox ¦ git commit -anmx ¦ git clone -qu x r ¦ rm -vfr x`)
}

func TestAllowlist(t *testing.T) {
	rules := rulesOf(0, "ls", "cat", "git status", "git log", "git rebase", "find", "tar", "sed", "env", "xargs",
		"npm test", "./gradlew", "pytest", "python3 -m pytest")
	expect(t, rules, Approved, `ls -l | cat ¦ cd a && git -C b --no-pager status -s ¦ git log -c
		ls 2>&1 >/dev/null ¦ cat <<E⏎x⏎E ¦ find "./$d" -name "$n" ¦ tar xzf x
		A=b env C=d ls ¦ /usr/bin/ls ¦ ./gradlew x ¦ cd a && ../gradlew ¦ .venv/bin/pytest ¦ python3 -m pytest -x
		f() { ls; }; f ¦ sed 's/e/e/g;/e/d' x ¦ GIT_PAGER=cat git log
		sed -i 's/catch {e}/y/' f ¦ sed -i.elf 's/[/]e/e/;y/e/f/' f ¦ sed -e '/a/{:e' -e 'be;}' -e '$a e'
		sed 's/a/b/w else' ¦ while IFS= read -r l; do pwd; done`)
	expect(t, rules, Denied, `rm x ¦ echo x ¦ ls; id ¦ ls $(id) ¦ git push ¦ git ¦ npm --x test publish ¦ env id
		xargs id ¦ ./ls ¦ /tmp/x/ls ¦ gradlew ¦ (f() { :; }); f
		ls > x ¦ ls >> x ¦ ls &> x ¦ ls >& x ¦ cat < x ¦ > x ¦ { ls; } > x ¦ exec 3<> x ¦ ls > /dev/fd/../../x
		ls > x⏎( ¦ ls | sh ¦ sh -c ls ¦ eval ls ¦ python3 -c x ¦ python3 x -m pytest
		find -exec ls \; ¦ git -c a=b status ¦ git --exec-path=. status ¦ git rebase -x ls
		tar xf x --to-command=ls ¦ tar -I ls -xf x ¦ sed '1e id' x ¦ sed -n 's/a/b/ep'
		sed 1e./x f ¦ sed -e p f -e '1e id' ¦ sed 's/.*/id;/e' ¦ sed '\,x,e id' ¦ sed -f - f ¦ sed -i.ep e f
		sed 's/[[:alpha:]/]/b/;e' ¦ sed ':a e'
		PATH=. ls ¦ export LD_PRELOAD=x ¦ env PATH=. ls ¦ for PATH in .; do ls; done ¦ read PATH
		GIT_PAGER=id git log`)
	expect(t, rules, Unsure, `$x ¦ git $x ¦ find $x ¦ tar xf x "$y" ¦ export "$x"`)

	rules = rulesOf(0, "ls", "sh", "find", "find -exec", "git status", "git -c", "tar --to-command", "> build/*", "<",
		"PATH=")
	expect(t, rules, Approved, `sh -c ls ¦ find -execdir ls {} + ¦ git -c a=b status ¦ tar xf x --to-command ls
		ls > build/x < y ¦ PATH=/bin ls`)
	expect(t, rules, Denied, `sh -c id ¦ find -exec id \; ¦ git push ¦ tar xf x ¦ tar --to-command=ls -I ls ¦ ls > x
		ls > build/../x ¦ sh -c 'ls > x'`)
	expect(t, rules, Denied, `ls > "build/$x" ¦ ls > $x`)
	expect(t, rulesOf(0, "*"), Denied, `python3 x ¦ bash x ¦ ls > x ¦ find -exec ls \;`)

	both := New(link.Commands{
		Rules: []link.CommandRule{
			{Text: "ls"}, {Text: "id"}, {List: 1, Text: "ls"}, {List: 1, Text: "cat"},
			{List: link.DenyList, Text: "ls -R"},
		},
	})
	expect(t, both, Approved, "ls")
	expect(t, both, Denied, "id ¦ cat ¦ ls -R")
}

// Each hint, once followed, gets the command through.
func TestHintsWork(t *testing.T) {
	for _, script := range []string{"id", "git push o", "git -c a=b status", "git rebase -x ls", "ls > x", "PATH=. ls",
		"sub/tool", "find -exec id ';'", "sed e"} {
		texts := []string{"ls", "git status", "git rebase", "find", "sed"}
		for verdict := rulesOf(0, texts...).Script(script, workspace); verdict.Outcome != Approved; verdict = rulesOf(0,
			texts...).Script(script, workspace) {
			rule, _, _ := strings.Cut(strings.TrimPrefix(verdict.Hint, "add "), " to commands.allow")
			if texts = append(texts, strings.Trim(rule, "'")); len(texts) > 8 {
				t.Fatalf("%s: %+v after %q", script, verdict, texts)
			}
		}
	}
}

func TestAVerdictRepeatsNoSecret(t *testing.T) {
	for _, script := range []string{
		"curl -H 'A: hunter2' https://hunter2@api.github.com/?k=hunter2", "git push https://hunter2@h",
		"gh auth hunter2",
	} {
		if got := rulesOf(link.DenyList, paths.Dangerous).Script(script, workspace); got.Outcome != Denied ||
			strings.Contains(got.What+got.Hint, "hunter2") {
			t.Errorf("%s: %+v", script, got)
		}
	}
}

func TestLinksLeadOutside(t *testing.T) {
	root := testenv.Tree(t, map[string]string{"ws/etc": "->/etc", "beside/": ""})
	rules := New(link.Commands{
		Workspace: root + "/ws", Rules: []link.CommandRule{{List: link.DenyList, Text: "@destructive"}},
	})
	for script, want := range map[string]Outcome{"rm etc": Approved, "rm -r etc/": Denied, "rm etc/x": Denied,
		"chmod 0 etc": Denied, "rm -r " + root + "/beside": Denied} {
		if got := rules.Script(script, root+"/ws"); got.Outcome != want {
			t.Errorf("%s: %+v", script, got)
		}
	}
}

func TestLimits(t *testing.T) {
	nest := func(open, shut string, depth int) string {
		return strings.Repeat(open, depth) + "ls" + strings.Repeat(shut, depth)
	}
	rules := rulesOf(link.DenyList, paths.Dangerous)
	for _, script := range []string{
		strings.Repeat("ls;", MaxScript/3+1), nest("( ", " )", 65), nest("echo $(", ")", 65), nest("$(", ")", 30_000),
		nest("{ ", ";}", 20_000),
		nest("env ", "", 20_000), nest("eval ", "", 20_000), nest("echo ${x:-", "}", 100), nest("if :; then ", "; fi",
			100), "ls\x00",
		nest("find a b c d e f g h -exec ", "", 50),
	} {
		if got := rules.Script(script, workspace); got.Outcome != Denied || !strings.Contains(got.Hint+got.What,
			"limit") && !strings.Contains(got.What, "NUL") {
			t.Errorf("%.30s: %+v", script, got)
		}
	}
	for _, script := range []string{
		nest("( ", " )", 50), nest("ls && ", "", 5000), nest("ls | ", "", 5000),
		"if :; then :; " + strings.Repeat("elif :; then :; ", 500) + "fi",
		"echo " + strings.Repeat("{a,b}", 40), strings.Repeat("ls;", MaxScript/3), strings.Repeat("cd a;", 20_000),
	} {
		if got := rules.Script(script, workspace); got.Outcome != Approved {
			t.Errorf("%.30s: %+v", script, got)
		}
	}
}

func TestNoScriptGrowsWithoutBound(t *testing.T) {
	rules := rulesOf(link.DenyList, paths.Dangerous)
	for _, script := range []string{
		"git " + strings.Repeat("-c alias.a=b ", 4000) + strings.Repeat("a ", 30_000),
		"find " + strings.Repeat("a", 30_000) + " -exec echo " + strings.Repeat("{} ", 30_000) + `\;`,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		rules.Script(script, workspace)
		runtime.ReadMemStats(&after)
		if after.TotalAlloc-before.TotalAlloc > 400<<20 {
			t.Errorf("%.30s: %d MiB", script, (after.TotalAlloc-before.TotalAlloc)>>20)
		}
	}
}

func TestExec(t *testing.T) {
	allow, deny := rulesOf(0, "cc", "git fetch", "npm test", "go", "make", "env", "python3"), rulesOf(link.DenyList,
		paths.Dangerous)
	for _, c := range []struct {
		rules    *Rules
		argv, by string
		real     string
		want     Outcome
	}{
		{deny, "/usr/bin/git -C x push", "", "", Denied},
		{deny, workspace + "/g push", "", "/usr/bin/git", Denied},
		{deny, "/bin/busybox rm /etc/x", "", "", Denied},
		{deny, "/bin/rm x", "", "/bin/busybox", Approved},
		{deny, "/usr/bin/node /usr/bin/npm publish", "env", "", Denied},
		{deny, "/bin/sh -c false&&sudo", "make", "", Approved},
		{deny, "/bin/rm -r /run/cordon/home/.cache /tmp/x", "", "", Approved},
		{allow, "/usr/lib/gcc/cc1 x.c", "x86_64-linux-gnu-gcc-12", "", Approved},
		{allow, "/usr/lib/gcc/cc1 x.c", "bash", "", Denied},
		{allow, "/tmp/x/cc1", "gcc", "", Denied},
		{allow, "/usr/lib/git-core/git-upload-pack x", "dash git", "", Approved},
		{allow, "/usr/bin/node /usr/bin/npm test", "env,/usr/bin/npm", "", Approved},
		{allow, "/usr/bin/node /usr/bin/npm test", "env", "", Denied},
		{allow, "/usr/bin/basename", "bash,/home/u/.pyenv/shims/python3", "", Approved},
		{allow, "/usr/bin/basename", "bash," + workspace + "/script", "", Denied},
		{allow, "/usr/bin/node /usr/bin/npm test", "make", "", Denied},
		{allow, "/tmp/go-build1/b001/x.test", "go", "", Approved},
		{allow, "/bin/sh -c x", "make", "", Approved},
		{allow, "/bin/sh -c x", "bash", "", Denied},
		{allow, "/bin/sh -c x", "env", "", Denied},
		{allow, "/usr/bin/id", "dash make", "", Denied},
		{allow, workspace + "/make", "bash", "", Denied},
	} {
		// A caller is PROGRAM, or PROGRAM,SCRIPT.
		argv, by := strings.Fields(c.argv), append(strings.Fields(c.by), "")
		e := Exec{Path: argv[0], Real: c.real, Argv: argv, Dir: workspace, By: func(n int) Process {
			words := strings.Split(by[min(n, len(by)-1)], ",")
			return Process{words[0], path.Base(words[len(words)-1]), words}
		}}
		if c.real == "" {
			e.Real = e.Path
		}
		if got := c.rules.Exec(e); got.Outcome != c.want {
			t.Errorf("%s by %q: %+v", c.argv, c.by, got)
		}
	}
}

func TestWhatGoesOutside(t *testing.T) {
	rules := rulesOf(link.OutsideList, "docker", "git fetch")
	for script, want := range map[string]bool{
		"docker ps": true, `docker run 'a b' "c" \; # x`: true, "git fetch o\n": true, "git --work-tree=/ fetch": false,
		"/usr/bin/docker": true,
		"docker ps; id":   false, "docker ps | cat": false, "docker ps &": false, "docker ps > x": false,
		"docker $(id)": false, "docker $x": false,
		"docker *": false, "docker ~": false, "docker {a,b}": false, "A=b docker": false, "(docker)": false,
		"./docker": false, "env docker": false,
		"git status": false, "git -c a=b fetch": false, "git fetch --upload-pack=id": false, "docker <<E\nE": false,
		"! docker": false, "": false,
	} {
		argv, _ := Simple(script)
		if got := argv != nil && rules.IsOutside(argv, workspace); got != want {
			t.Errorf("%q: got %v", script, got)
		}
	}
}

func BenchmarkScript(b *testing.B) {
	rules := rulesOf(link.DenyList, paths.Dangerous)
	for b.Loop() {
		rules.Script(`cd app && git add -A && git commit -m "fix: it" && npm test 2>&1 | tail -n 20`, workspace)
	}
}
