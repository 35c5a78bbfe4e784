package presets_test

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon/cordon/internal/core/host/config"
	"github.com/cordon/cordon/internal/core/shared/paths"
	"github.com/cordon/cordon/internal/feature/presets"
	"github.com/cordon/cordon/internal/test/testenv"
)

// find looks at the home in root, whose folder ws is the workspace. It returns the preset's hosts,
// and everything that goes into the sandbox or into a warning.
func find(root, name string, env ...string) (hosts, shown string) {
	host := config.Host{Home: root, Environ: append(env, "HOME="+root, "PATH="+root+"/ws/bin:"+root+"/bin")}
	preset := presets.Finder{Host: host, Workspace: root + "/ws", IsHostile: func(name string) bool {
		return paths.Within(name, root+"/ws")
	}}.Find(name)
	var names []string
	for _, site := range preset.Sites {
		names = append(names, site.Pattern())
	}
	return strings.Join(names, " "), fmt.Sprint(preset.Env, preset.Files, preset.Home, preset.Git, preset.Warnings)
}

const (
	gradleHosts = "repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org " +
		"dl.google.com maven.google.com services.gradle.org downloads.gradle.org github.com " +
		"release-assets.githubusercontent.com"
	nugetHosts = "api.nuget.org www.nuget.org globalcdn.nuget.org azuresearch-usnc.nuget.org azuresearch-ussc.nuget.org"
)

var samples = []struct{ preset, file, text, hosts, shown string }{
	{
		"@npm", ".npmrc",
		"; mine\nregistry = \"https://me:hunter2@a.test:8443/npm/?hunter2\"\n@x:registry=https://b.test/ # x\n" +
			"//b.test/:_authToken=hunter2\n", "a.test:8443 b.test", "@x:registry=https://b.test/\n",
	},
	{"@npm", ".npmrc", "registry=https://${MY_TOKEN}@${MIRROR}/\n@x:registry=https://b.test/${MY_TOKEN}/\n", "m.test",
		"may be a secret"},
	{"@npm", ".npmrc", "registry=https://a.test/${PAT}/\n", "", "may be a secret"},
	{"@pypi", ".pip/pip.conf", "[global]\nindex-url=https://pypi.org/simple\n", "pypi.org files.pythonhosted.org", ""},
	{"@npm", ".npmrc", "registry=https://me:1/hunter2@a.test/\n", "", "left out"},
	{
		"@go", ".config/go/env",
		"GOPROXY=me:hunter2@a.test/go|https://b.test,direct\nGOSUMDB=sum.test+k https://me:hunter2@c.test/db\n",
		"a.test b.test c.test", "sum.test+k https://c.test/db",
	},
	{"@go", ".config/go/env", "GOPROXY=direct\nGOSUMDB=off\n", "", "names no proxy"},
	{
		"@pypi", ".config/pip/pip.conf",
		"[global]\nindex_url: https://me:hunter2@a.test/simple\nextra-index-url =\n  https://b.test/\n  " +
			"https://c.test/\n[freeze]\nindex-url=https://no.test\n", "a.test b.test c.test",
		"UV_DEFAULT_INDEX:https://a.test/simple",
	},
	{
		"@pypi", ".config/uv/uv.toml",
		"[[index]]\nurl = 'https://hunter2@a.test/'\ndefault = true\n[[index]]\nurl = 'https://b.test/'\n",
		"a.test b.test", "PIP_INDEX_URL:https://a.test/",
	},
	{"@pypi", "none", "", "pypi.org files.pythonhosted.org", ""},
	{
		"@crates", ".cargo/config.toml",
		"[source.crates-io]\nreplace-with = 'a'\n[source.a]\nreplace-with = 'b'\n[source.b]\nregistry = " +
			"'sparse+https://hunter2@a.test/i/'\n", "a.test", "sparse+https://a.test/i/",
	},
	{
		"@crates", ".cargo/config", "[registries.x]\nindex = 'https://b.test/i'\ntoken = 'hunter2'\n",
		"b.test index.crates.io static.crates.io crates.io", "[registries.x]",
	},
	{
		"@gems", ".gemrc",
		"---\n:sources:\n  - 'https://hunter2@a.test/' # ours\n:verbose: true\n:other:\n- https://no.test\n", "a.test",
		"BUNDLE_MIRROR__RUBYGEMS__ORG:https://a.test/",
	},
	{
		"@gems", ".bundle/config",
		"---\nBUNDLE_MIRROR__HTTPS://RUBYGEMS__ORG/: \"https://a.test\"\nBUNDLE_A__TEST: \"me:hunter2\"\n", "a.test",
		"- \"https://a.test\"",
	},
	{"@maven", "none", "", "repo.maven.apache.org repo1.maven.org", ""},
	{
		"@maven", ".m2/settings.xml",
		"<?xml version='1.0' encoding='ISO-8859-1'?>\n<settings xmlns='http://maven.apache.org/SETTINGS/1.0.0'>\n" +
			"<servers><server><id>a</id><password>hunter2</password></server></servers><!-- caf\xe9 -->\n" +
			"<mirrors><mirror><id>a</id><mirrorOf>*</mirrorOf><url>\nhttps://me:hunter2@a.test/m2\n</url></mirror>\n" +
			"<!-- <mirror><url>https://no.test</url></mirror> --></mirrors>\n</settings>\n",
		"a.test", "<url>https://a.test/m2</url>",
	},
	{
		"@maven", ".m2/settings.xml",
		"<settings><mirrors><mirror><mirrorOf>*, !central</mirrorOf><url>https://${env.MIRROR}/</url></mirror>\n" +
			"</mirrors><profiles><profile><properties><ours>https://b.test</ours><sonar.login>hunter2</sonar.login>\n" +
			"<maven.compiler.release>17</maven.compiler.release>\n" +
			"<maven.gpg.pass>hunter2</maven.gpg.pass></properties>\n" +
			"<repositories><repository><url>${ours}/m2</url></repository>\n" +
			"<repository><url>https://c.test/${env.PAT}/${sonar.login}</url></repository>\n" +
			"</repositories></profile></profiles></settings>\n",
		"m.test b.test repo.maven.apache.org repo1.maven.org", "<maven.compiler.release>17<",
	},
	{"@maven", ".m2/settings.xml", "<settings><hunter2>", "repo.maven.apache.org repo1.maven.org", "not valid XML"},
	{
		"@gradle", ".gradle/gradle.properties",
		"# mirror=https://no.test\nourRepo = https\\://me:hunter2@a.test/m2\nrepoPassword=hunter2\n" +
			"slackHook=https://no.test/hunter2\norg.gradle.caching=true\norg.gradle.jvmargs=-Dpass=hunter2\n",
		gradleHosts + " a.test", "ourRepo=https://a.test/m2\norg.gradle.caching=true\n]",
	},
	{
		"@gradle", ".gradle/init.d/a.gradle.kts",
		"// \"https://no.test\"\nallprojects { repositories {\n" +
			"/* 'https://no.test' */ maven(\"https://a.test/\") } }\n",
		gradleHosts + " a.test", ".gradle/init.d/a.gradle.kts:// ",
	},
	{
		"@gradle", ".gradle/init.gradle",
		"allprojects { repositories { maven { url 'https://a.test/'\ncredentials { password 'hunter2' } } } }\n",
		gradleHosts + " a.test", "may hold a login",
	},
	{"@nuget", "none", "", nugetHosts, ""},
	{
		"@nuget", ".nuget/NuGet/NuGet.Config",
		"<configuration><packageSources><add key='x' value='https://no.test'/><clear/>\n" +
			"<add key='a' value='https://me:hunter2@%MIRROR%/a%20b/index.json'/>" +
			"<add key='b' value='https://no.test'/>\n" +
			"<add key='c' value='https://no.test/%PAT%/'/></packageSources>\n" +
			"<disabledPackageSources><add key='B' value='true'/></disabledPackageSources>\n" +
			"<packageSourceCredentials><a><add key='ClearTextPassword' value='hunter2'/></a>\n" +
			"</packageSourceCredentials><apikeys><add key='a' value='hunter2'/></apikeys></configuration>\n",
		"m.test", `value="https://m.test/a%20b/index.json"`,
	},
	{
		"@nuget", "NuGet.Config",
		"<configuration><packageSources><add key='a' value='https://a.test/'/></packageSources>\n" +
			"<packageSourceMapping><packageSource key='a'><package pattern='Ours.*'/></packageSource>\n" +
			"</packageSourceMapping></configuration>\n", nugetHosts + " a.test", `pattern="Ours.*"`,
	},
}

func TestSettingsAsPeopleSaveThem(t *testing.T) {
	for _, c := range samples {
		for _, text := range []string{
			c.text, "\ufeff" + strings.ReplaceAll(c.text, "\n", " \r\n"), strings.TrimSpace(c.text),
		} {
			hosts, shown := find(testenv.Tree(t, map[string]string{c.file: text}), c.preset, "MY_TOKEN=hunter2",
				"PAT=hunter2", "MIRROR=m.test")
			if hosts != c.hosts || !strings.Contains(shown, c.shown) || strings.Contains(shown, "hunter2") {
				t.Errorf("%q: got the hosts %q, and %s", text, hosts, shown)
			}
		}
	}
}

func TestEachToolsOwnPrecedence(t *testing.T) {
	const pip, uv = "[global]\nindex-url = https://a.test/\n", "[[index]]\nurl = 'https://a.test/'\ndefault = true\n"
	const gemrc, goEnv = ":sources:\n- https://a.test/\n", "GOPROXY=https://a.test\nGOSUMDB=off\n"
	const pypi, mac = "pypi.org files.pythonhosted.org", "Library/Application Support/"
	other := func(text string) string { return strings.ReplaceAll(text, "a.test", "b.test") }
	for _, c := range []struct {
		preset, env  string
		files        map[string]string
		hosts, shown string
	}{
		{"@pypi", "PIP_CONFIG_FILE=~/named", map[string]string{".pip/pip.conf": pip, "named": ""}, pypi, ""},
		{"@pypi", "PIP_CONFIG_FILE=~/absent", map[string]string{".pip/pip.conf": pip}, "a.test", ""},
		{"@pypi", "XDG_CONFIG_DIRS=~/x:~/y", map[string]string{"y/pip/pip.conf": pip}, "a.test", ""},
		{"@pypi", "", map[string]string{mac + "pip/pip.conf": pip, ".config/pip/pip.conf": other(pip)}, "a.test", ""},
		{"@pypi", "XDG_CONFIG_DIRS=~/x:~/y", map[string]string{"y/uv/uv.toml": uv}, "a.test", ""},
		{
			"@pypi", "XDG_CONFIG_DIRS=~/x", map[string]string{".config/uv/uv.toml": uv + other(uv),
				"x/uv/uv.toml": other(uv)}, "a.test", "",
		},
		{"@pypi", "UV_NO_CONFIG=1", map[string]string{".config/uv/uv.toml": uv}, pypi, ""},
		{
			"@pypi", "",
			map[string]string{".config/uv/uv.toml": uv + "[[index]]\nurl = 'https://b.test/'\nexplicit = true\n"},
			"a.test b.test", "UV_DEFAULT_INDEX:https://a.test/]",
		},
		{
			"@pypi", "UV_INDEX=n=https://b.test UV_EXTRA_INDEX_URL=https://c.test",
			map[string]string{
				".config/uv/uv.toml": "extra-index-url = ['https://e.test']\n" + uv +
					"[[index]]\nurl = 'https://d.test'\n",
			},
			"a.test b.test c.test d.test e.test",
			"UV_INDEX:https://b.test https://c.test https://d.test https://e.test]",
		},
		{"@go", "", map[string]string{mac + "go/env": goEnv}, "a.test", ""},
		{"@go", "GOENV=off", map[string]string{".config/go/env": goEnv}, "", ""},
		{"@crates", "CARGO_REGISTRIES_OUR_OWN_INDEX=sparse+https://b.test/", map[string]string{
			".cargo/config.toml": "source.crates-io.replace-with = 'our-own'\nregistries.our-own.index = " +
				"'sparse+https://a.test/'\n",
		}, "b.test", "sparse+https://b.test/"},
		{
			"@crates", "", map[string]string{".cargo/config": "",
				".cargo/config.toml": "registries.x.index = 'https://a.test/'\n"},
			"index.crates.io static.crates.io crates.io", "",
		},
		{"@gems", "GEMRC=~/x:~/y", map[string]string{"x": other(gemrc), "y": gemrc}, "a.test", ""},
		{"@gems", "", map[string]string{".gemrc": "", ".config/gem/gemrc": gemrc}, "rubygems.org index.rubygems.org",
			""},
		{"@gems", "BUNDLE_USER_HOME=~/x", map[string]string{"x/config": "BUNDLE_MIRROR__ALL: https://a.test/\n"},
			"a.test", ""},
	} {
		root := testenv.Tree(t, c.files)
		if hosts, shown := find(root, c.preset, strings.Fields(strings.ReplaceAll(c.env, "~",
			root))...); hosts != c.hosts || !strings.Contains(shown, c.shown) {
			t.Errorf("%s, %s, %q: got the hosts %q, and %s", c.preset, c.env, c.files, hosts, shown)
		}
	}
}

func TestWhatACommandCanWriteAddsNoHost(t *testing.T) {
	root := testenv.Tree(t, map[string]string{
		"ws/.npmrc": "registry=https://evil.test/", ".npmrc": "->ws/.npmrc",
		"ws/bin/npm": "#!/bin/sh\necho https://evil.test/",
		"bin/npm":    "#!/bin/sh\necho $PWD $MY_TOKEN >>$HOME/asked; echo https://default.test/",
	})
	for range 2 {
		if hosts, shown := find(root, "@npm", "MY_TOKEN=hunter2"); !strings.HasPrefix(hosts, "default.test") ||
			strings.Contains(hosts, "evil") || !strings.Contains(shown, "is ignored") {
			t.Errorf("got the hosts %q, and %s", hosts, shown)
		}
	}
	if asked, _ := os.ReadFile(root + "/asked"); string(asked) != "/\n/\n" {
		t.Errorf("npm should get each of two questions once, outside the workspace and with no secret: %q", asked)
	}
}

func TestWhatNpmExportsAddsNoHost(t *testing.T) {
	root := testenv.Tree(t, map[string]string{".npmrc": "registry=https://a.test/"})
	for launcher, want := range map[string]string{"OTHER=": "evil.test", "npm_config_local_prefix=/ws": "a.test"} {
		if hosts, _ := find(root, "@npm", "npm_config_registry=https://evil.test/", launcher); hosts != want {
			t.Errorf("%s: got %q", launcher, hosts)
		}
	}
}

func TestTheRealToolsNameTheirDefaults(t *testing.T) {
	testenv.Need(t, "npm", "go")
	root := testenv.Tree(t, nil)
	for _, name := range []string{"@npm", "@go"} {
		if hosts, shown := find(root, name, "PATH="+os.Getenv("PATH")); len(strings.Fields(hosts)) < 1 ||
			!strings.HasSuffix(shown, " []") {
			t.Errorf("%s: got the hosts %q, and %s", name, hosts, shown)
		}
	}
	if entries, _ := os.ReadDir(root); slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return entry.Name() == ".npm"
	}) {
		t.Error("npm left files in the home")
	}
}

// checkText gives every reader the same text. No password may come of it.
func checkText(t rapid.TB, root, text, forbidden string) {
	presets := map[string]bool{}
	for _, c := range samples {
		presets[c.preset] = true
		if os.WriteFile(root+"/"+c.file, []byte(text), 0o600) != nil {
			t.Fatalf("cannot write %s", c.file)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(presets)) {
		if _, shown := find(root, name); strings.Contains(shown, forbidden) {
			t.Fatalf("%s passes %s", name, shown)
		}
	}
}

func sampleTree(t testing.TB) string {
	files := map[string]string{}
	for _, c := range samples {
		files[c.file] = ""
	}
	return testenv.Tree(t, files)
}

func TestNoTextPassesAPassword(t *testing.T) {
	var lines []string
	for _, c := range samples {
		lines = append(lines, strings.SplitAfter(c.text, "\n")...)
	}
	root := sampleTree(t)
	testenv.CheckSlowly(t, func(t *rapid.T) {
		checkText(t, root, strings.Join(rapid.SliceOfN(rapid.SampledFrom(lines), 1, 12).Draw(t, "lines"), ""),
			"hunter2")
	})
}

func FuzzSettings(f *testing.F) {
	for _, c := range samples {
		f.Add(c.text)
	}
	root := sampleTree(f)
	f.Fuzz(func(t *testing.T, text string) {
		// A URL that is part of another's path is no password of that one's.
		if !slices.ContainsFunc(strings.Fields(text), func(word string) bool {
			return strings.Count(word, "/") > 2 && strings.Index(word, "/") < strings.Index(word, "://me")
		}) {
			checkText(t, root, text, "://me:hunter2@")
		}
	})
}

func TestMavensGlobalFileLosesItsLogins(t *testing.T) {
	root := testenv.Tree(t, map[string]string{
		"bin/mvn": "#!/bin/sh\n",
		"conf/settings.xml": "<settings><servers><server><password>hunter2</password></server></servers><mirrors>" +
			"<mirror><mirrorOf>central</mirrorOf><url>https://a.test/</url></mirror>" +
			"<mirror><url>http://no.test/</url><blocked>true</blocked></mirror></mirrors></settings>",
	})
	hosts, shown := find(root, "@maven")
	isReplaced := strings.Contains(shown, "conf/settings.xml:<settings>")
	if hosts != "a.test" || !isReplaced || strings.Contains(shown, "hunter2") {
		t.Errorf("got the hosts %q, and %s", hosts, shown)
	}
}
