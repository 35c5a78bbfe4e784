package layout

import "time"

// tool is what one program keeps in a user's home that a command should find too. Lists are words with spaces between.
//
// A path starts with ~, or with an XDG base folder: $CACHE, $CONFIG, $DATA or $STATE.
type tool struct {
	name string
	// A run uses the tool if its command has one of the words, or its project has one of the markers.
	words, markers string
	folders        []toolFolder
	// settings are globs of files that the private home gets a copy of, less their secrets.
	settings string
	// movedBy has pairs, VARIABLE=PATH. The variable names what is otherwise at that path of the settings.
	movedBy string
	// env is set if one of the folders is shown.
	env string
	// preset and registry tell whether the tool could fill a cache of its own. If not, offlineEnv is set.
	preset, registry, offlineEnv string
}

// toolFolder is a folder of caches or installed packages. It must hold no credential but where its fields say.
type toolFolder struct {
	kind folderKind
	// usual is where the folder is, unless the variable names another place.
	usual, variable string
	// npmKey is a key in ~/.npmrc that may name the place too.
	npmKey string
	// parts are globs of what is shown. If there are none, all is.
	parts string
	// keepsOwn are folders that stay private.
	keepsOwn string
	// urlFiles and urlNames are globs of files whose content or name has a package's URL, maybe with a login.
	urlFiles, urlNames string
	// urlRecords are names of such files at any depth. urlDatabases are globs of databases with such URLs.
	urlRecords, urlDatabases string
	// stamps are globs of folders, one of which changes whenever a part gains one of many urlFiles.
	stamps string
	// stampLag is how long after that the file is written, if that is known to be short.
	stampLag time.Duration
	// indexes are files that list the parts. The private home gets a copy.
	indexes string
	// searchDepth is how deep each part is searched for credential files.
	searchDepth int
	// isAlwaysShown is for what any program may need, whatever the command and the project.
	isAlwaysShown bool
}

// folderKind says what is shown where a folder cannot be copy-on-write.
type folderKind uint8

const (
	// cache is left out then, as the tool could not work with it read-only, and can fill one of its own.
	cache folderKind = iota
	// offlineCache is shown read-only if the tool could not fill one of its own.
	offlineCache
	// installs is shown read-only.
	installs
	// programs is only there if it is on PATH.
	programs
	// versions is always read-only, as the tool only adds folders beside its parts.
	versions
)

const (
	pnpmSettings  = "$CONFIG/pnpm/rc"
	nodeMarkers   = "package.json"
	pythonMarkers = "pyproject.toml requirements.txt setup.py setup.cfg uv.lock"
)

// tools leaves out the places of Go's modules and pnpm's store, which take more to find. See toolstores.go.
var tools = []tool{
	{
		name: "npm", words: "npm npx", markers: nodeMarkers,
		folders: []toolFolder{
			{
				usual: "~/.npm", variable: "npm_config_cache", npmKey: "cache", parts: "_cacache",
				urlFiles: "index-v*/*/*/*", stamps: "tmp index-v*", stampLag: 3 * time.Second,
			},
			{
				usual: "~/.npm", variable: "npm_config_cache", npmKey: "cache", parts: "_npx",
				urlFiles: "*/package.json */package-lock.json */node_modules/.package-lock.json", stamps: "*",
			},
		},
	},
	node,
	pnpm,
	{
		name: "Yarn", words: "yarn yarnpkg", markers: "yarn.lock .yarnrc.yml .pnp.cjs",
		settings: "~/.yarnrc ~/.yarnrc.yml",
		folders: []toolFolder{
			{
				usual: "$CACHE/yarn", variable: "YARN_CACHE_FOLDER", stamps: "v* v*/.tmp",
				urlFiles: "v*/*/node_modules/*/.yarn-metadata.json v*/*/node_modules/@*/*/.yarn-metadata.json " +
					"v*/.tmp/*/.yarn-metadata.json v*/.tmp/*/.git/config",
			},
			{kind: installs, usual: "~/.yarn/berry", variable: "YARN_GLOBAL_FOLDER", parts: "cache metadata"},
		},
	},
	{
		name: "Bun", words: "bun bunx", markers: "bun.lock bun.lockb bunfig.toml",
		settings: "~/.bunfig.toml",
		folders: []toolFolder{
			{
				usual: "~/.bun/install/cache", variable: "BUN_INSTALL_CACHE_DIR",
				urlFiles: "*.git/config", urlNames: "http:/* https:/*",
			},
			{kind: programs, usual: "~/.bun", variable: "BUN_INSTALL", parts: "bin"},
			{
				kind: installs, usual: "~/.bun", variable: "BUN_INSTALL", parts: "install/global",
				urlFiles: "package.json bun.lock", isAlwaysShown: true,
			},
		},
	},
	{
		name: "Playwright", words: "playwright",
		// Its own .links is private, so it would take the host's browsers for unused, and try to delete them.
		env: "PLAYWRIGHT_SKIP_BROWSER_GC=1",
		folders: []toolFolder{
			playwrightBrowsers("$CACHE/ms-playwright"), playwrightBrowsers("~/Library/Caches/ms-playwright"),
		},
	},
	{
		name: "pip", words: "pip pip3 pipx uv", markers: pythonMarkers,
		settings: "$CONFIG/pip/pip.conf ~/.pip/pip.conf", movedBy: "PIP_CONFIG_FILE=$CONFIG/pip/pip.conf",
		folders: []toolFolder{
			{kind: installs, usual: "~/.local", variable: "PYTHONUSERBASE", parts: "lib/python*", isAlwaysShown: true},
			{kind: installs, usual: "~/Library/Python", parts: "*/lib", isAlwaysShown: true},
			{kind: programs, usual: "~/.local/bin"},
			{kind: programs, usual: "~/bin"},
		},
	},
	{
		name: "uv", words: "uv uvx", markers: pythonMarkers,
		settings: "$CONFIG/uv/uv.toml", movedBy: "UV_CONFIG_FILE=$CONFIG/uv/uv.toml",
		// No hard link can lead from the home into the workspace, and uv would warn of that at each install.
		env: "UV_LINK_MODE=copy",
		folders: []toolFolder{
			{usual: "$CACHE/uv", variable: "UV_CACHE_DIR", urlFiles: "git-v*/checkouts/*/*/.git/modules/*/config"},
			// Any project's .venv may link to one of these interpreters.
			{kind: installs, usual: "$DATA/uv/python", variable: "UV_PYTHON_INSTALL_DIR", isAlwaysShown: true},
			{kind: installs, usual: "$DATA/uv/tools", variable: "UV_TOOL_DIR", urlFiles: "*/uv-receipt.toml"},
		},
	},
	{
		name: "pre-commit", words: "pre-commit", markers: ".pre-commit-config.yaml",
		// Beside the parts lie a log, and patches with the unstaged work of every project.
		folders: []toolFolder{{
			kind: installs, usual: "$CACHE/pre-commit", variable: "PRE_COMMIT_HOME", parts: "repo*",
			indexes: "db.db", searchDepth: 2,
		}},
	},
	{
		name: "Maven", words: "mvn mvnw m2", markers: "pom.xml mvnw",
		folders: []toolFolder{
			{
				kind: offlineCache, usual: "~/.m2", parts: "repository",
				urlRecords: "*.lastUpdated resolver-status.properties m2e-lastUpdated.properties",
			},
			{kind: installs, usual: "~/.m2", parts: "wrapper/dists", urlFiles: "*/*/mvnw.url"},
		},
	},
	{
		name: "Gradle", words: "gradle gradlew",
		markers: "gradlew build.gradle build.gradle.kts settings.gradle settings.gradle.kts",
		// Its other caches hold what builds have computed, with the secrets that they read.
		folders: []toolFolder{
			{
				usual: "~/.gradle", variable: "GRADLE_USER_HOME", parts: "caches/modules-2 wrapper/dists jdks",
				urlDatabases: "metadata-*/*.bin",
			},
		},
	},
	{
		name: "Cargo", words: "cargo", markers: "Cargo.toml",
		preset: "@crates", registry: "index.crates.io", offlineEnv: "CARGO_NET_OFFLINE=true",
		settings: "~/.cargo/config.toml ~/.cargo/config", movedBy: "CARGO_HOME=~/.cargo",
		folders: []toolFolder{
			{
				kind: offlineCache, usual: "~/.cargo", variable: "CARGO_HOME", parts: "registry",
				urlFiles: "index/*/config.json index/*/.git/FETCH_HEAD",
			},
			{
				kind: offlineCache, usual: "~/.cargo", variable: "CARGO_HOME", parts: "git",
				urlFiles: "db/*/FETCH_HEAD checkouts/*/*/.git/modules/*/config",
			},
			{kind: programs, usual: "~/.cargo/bin"},
		},
	},
	golang,
	{
		name: "mise", words: "mise", markers: "mise.toml .mise.toml mise.local.toml .mise .tool-versions",
		settings: "$CONFIG/mise/config.toml $CONFIG/mise/settings.toml $CONFIG/mise/conf.d/*.toml ~/.tool-versions",
		movedBy:  "MISE_CONFIG_DIR=$CONFIG/mise MISE_GLOBAL_CONFIG_FILE=$CONFIG/mise/config.toml",
		folders: []toolFolder{
			managedVersions("$DATA/mise", "MISE_DATA_DIR"),
			{kind: installs, usual: "$STATE/mise", variable: "MISE_STATE_DIR", parts: "trusted-configs"},
		},
	},
	{
		name: "asdf", words: "asdf", markers: ".tool-versions",
		settings: "~/.tool-versions ~/.asdfrc", movedBy: "ASDF_CONFIG_FILE=~/.asdfrc",
		folders: []toolFolder{
			managedVersions("~/.asdf", "ASDF_DATA_DIR"),
		},
	},
	jj,
	direnv,
	{
		name:    "terminfo",
		folders: []toolFolder{{kind: versions, usual: "~/.terminfo", variable: "TERMINFO", isAlwaysShown: true}},
	},
}

var node = tool{
	name: "Node.js", words: "npm npx pnpm pnpx yarn bun bunx corepack node-gyp", markers: nodeMarkers,
	settings: "~/.npmrc", movedBy: "npm_config_userconfig=~/.npmrc",
	folders: []toolFolder{
		{kind: installs, usual: "$CACHE/node/corepack", variable: "COREPACK_HOME"},
		{usual: "$CACHE/node-gyp"},
	},
}

var pnpm = tool{
	name: "pnpm", words: "pnpm pnpx", markers: "pnpm-lock.yaml pnpm-workspace.yaml",
	settings: pnpmSettings + " $CONFIG/pnpm/config.yaml",
	folders: []toolFolder{
		{
			usual: "$DATA/pnpm", variable: "PNPM_HOME", urlNames: "store/v*/*+++*",
			urlDatabases: "store/v*/index.db*",
			urlFiles:     "global/*/package.json global/*/pnpm-lock.yaml global/*/.pnpm/lock.yaml",
		},
		{usual: "$CACHE/pnpm", urlNames: "dlx/*/pkg/node_modules/.pnpm/*+++*"},
	},
}

var golang = tool{
	name: "Go", words: "go", markers: "go.mod go.work",
	folders: []toolFolder{{kind: programs, usual: "~/go/bin"}},
}

var jj = tool{
	name: "jj", words: "jj", markers: ".jj",
	settings: "~/.jjconfig.toml $CONFIG/jj/config.toml $CONFIG/jj/conf.d/*.toml",
	movedBy:  "JJ_CONFIG=$CONFIG/jj/config.toml JJ_CONFIG=$CONFIG/jj/conf.d", // it names a file or a folder
}

var direnv = tool{
	name: "direnv", words: "direnv", markers: ".envrc",
	settings: "$CONFIG/direnv/direnv.toml $CONFIG/direnv/config.toml $CONFIG/direnv/direnvrc $CONFIG/direnv/lib/*.sh",
	movedBy:  "DIRENV_CONFIG=$CONFIG/direnv",
}

// managedVersions is searched as a toolchain on PATH is, for an npmrc in an install or a token in a plugin's remote.
func managedVersions(usual, variable string) toolFolder {
	return toolFolder{
		kind: installs, usual: usual, variable: variable, parts: "installs plugins shims", searchDepth: installedDepth,
	}
}

// playwrightBrowsers names the browsers one by one, as profiles with cookies lie beside them.
func playwrightBrowsers(usual string) toolFolder {
	return toolFolder{
		kind: versions, usual: usual, variable: "PLAYWRIGHT_BROWSERS_PATH",
		parts: "chromium* firefox-* webkit-* ffmpeg-*", isAlwaysShown: true,
	}
}
