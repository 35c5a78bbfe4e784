package harmless

import (
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/paths"
)

// The names that a .env file may set.
const (
	// wordNames may be set to one word, although the tool that reads them also has variables that load code.
	wordNames = `
		NODE_ENV RAILS_ENV RACK_ENV MIX_ENV GO_ENV FLASK_ENV FLASK_DEBUG DJANGO_DEBUG ASPNETCORE_ENVIRONMENT TZ
		RAILS_MAX_THREADS RAILS_LOG_LEVEL RUST_LOG RUST_BACKTRACE PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE
		COMPOSE_PROJECT_NAME AWS_REGION AWS_DEFAULT_REGION AWS_BUCKET AWS_S3_BUCKET AWS_USE_PATH_STYLE_ENDPOINT
		OPENAI_MODEL ANTHROPIC_MODEL GEMINI_MODEL NEXT_TELEMETRY_DISABLED DO_NOT_TRACK NO_COLOR FORCE_COLOR
		PHP_CLI_SERVER_WORKERS SKIP_ENV_VALIDATION FOO BAR BAZ`

	// credentialNames hold a key, and do not say where it goes.
	credentialNames = `
		*_API_KEY *_TOKEN *_SECRET *_SECRET_KEY *_ACCESS_KEY *_ACCESS_KEY_ID *_CLIENT_ID *_APP_ID
		API_KEY TOKEN SECRET SECRET_KEY SECRET_KEY_BASE`

	// appNames are read by the project's own code, and may have any value.
	appNames = `
		APP_* NEXT_PUBLIC_* NUXT_PUBLIC_* EXPO_PUBLIC_* REACT_APP_* VUE_APP_* VITE_* PUBLIC_* FEATURE_* DATABASE_* DB_*
		POSTGRES_* REDIS_* MONGO_* MONGODB_* MAIL_* SMTP_* EMAIL_* JWT_* SESSION_* COOKIE_* CORS_* AUTH_* NEXTAUTH_*
		SITE_* LOG_* DEBUG API_PREFIX BOT_PREFIX`

	// dataWords end the name of a variable whose value is only data.
	dataWords = `
		PORT ENV ENVIRONMENT STAGE NAME TITLE DESCRIPTION ID KEY SECRET PASSWORD PASS SALT USER USERNAME EMAIL FROM
		LEVEL LOCALE TIMEZONE CURRENCY REGION BUCKET DB DATABASE MODEL TIMEOUT TTL LIMIT SIZE COUNT WORKERS RETRIES
		INTERVAL CONNECTION STORE DISK`

	// addressWords end the name of a variable that may point at this machine or at an example.
	addressWords = `URL URI HOST HOSTNAME DOMAIN ENDPOINT DSN ORIGIN ORIGINS HOSTS ADDRESS ADDR`
)

// The exceptions to those shapes.
const (
	// toolNames belong to shells, runtimes, package managers, agents and cloud clients.
	toolNames = `
		ENV USER USERNAME NAME EMAIL PREFIX VERSION LD_* DYLD_* GLIBC_* MALLOC_* BASH* ZSH* FISH_* PROMPT_* HIST* LC_*
		XDG_* DBUS_* SYSTEMD_* SUDO_* SSH_* GPG_* GNUPG* LESS* TERM_* TMUX_* GIT_* GH_* GITHUB_* GITLAB_* CI_* HG_*
		JJ_* NODE_* NPM_* YARN_* PNPM_* BUN_* DENO_* COREPACK_* NVM_* VOLTA_* TS_* TSX_* ESBUILD_* BABEL_* ELECTRON_*
		NX_* TURBO_* PRISMA_* PLAYWRIGHT_* PUPPETEER_* CYPRESS_* PYTHON* PYTEST_* PIP_* PIPENV_* PIPX_* POETRY_* PDM_*
		UV_* CONDA_* VIRTUAL_* JUPYTER_* DJANGO_* FLASK_* WERKZEUG_* TORCH_* RUBY* GEM_* BUNDLE_* PERL* PHP* XDEBUG_*
		COMPOSER_* LUA_* R_* JULIA_* ERL_* MIX_* HEX_* GO_* CGO_* CARGO_* RUST* JAVA_* JDK_* MAVEN_* GRADLE_* SPRING_*
		DOTNET_* CORECLR_* COR_* NUGET_* CMAKE_* MAKE* PKG_* QT_* GTK_* NIX_* HOMEBREW_* MISE_* ASDF_* DIRENV_* JUST_*
		TASK_* DOTENV_* HUSKY* LEFTHOOK* PRE_COMMIT* VSCODE_* VIM* NVIM_* DOCKER_* COMPOSE_* BUILDKIT_* BUILDX_*
		CONTAINER* KUBE* HELM_* TF_* ANSIBLE_* VAULT_* AWS_* AZURE_* GOOGLE_* GCE_* CLOUDSDK_* CLOUD_ML_* VERTEX_*
		OTEL_* CURL_* OPENSSL_* SSL_* KRB5* CORDON_* ANTHROPIC_* CLAUDE* MCP_* OPENAI_* OPENROUTER_* OLLAMA_*
		LITELLM_* HF_* CODEX_* GEMINI_* CODE_ASSIST_* SEATBELT_* QWEN_* CURSOR_* COPILOT_* OPENCODE_* AIDER_* PI_*
		AMP_* GOOSE_* KIRO_* CCACHE_* SCCACHE_* DISTCC_* PYENV_* RBENV_* NODENV_* GOENV_* BAZEL* USE_BAZEL_*`

	// codeWords, anywhere in a name, suggest that it names code or a way to it. Even "1" is the name of a folder.
	codeWords = `
		*PATH *PATHS DIR DIRS DIRECTORY FOLDER HOME FILE FILES BIN BINARY EXE EXEC EXECUTABLE PROGRAM CMD COMMAND SHELL
		SCRIPT SCRIPTS HOOK HOOKS *OPTS OPTIONS *FLAGS ARGS MODULE MODULES PLUGIN PLUGINS EXTENSIONS CLASS LIB LIBS
		LIBRARY LOADER PRELOAD REQUIRE IMPORT INCLUDE CONFIG CONF SETTINGS RC EDITOR PAGER BROWSER ASKPASS WRAPPER
		RUNNER RUNTIME IMAGE PROXY REGISTRY MIRROR CA CERT CERTS SANDBOX YOLO INSECURE UNSAFE DANGEROUSLY TRUST`

	// checkWords suggest a switch for a tool's own checks.
	checkWords = `SKIP BYPASS VERIFY TLS SSL APPROVE CONFIRM YES PERMISSION PERMISSIONS`
)

// isFreeVariable reports whether a variable with this value can steer no tool into running code or sending a key away.
func isFreeVariable(name, value string) bool {
	words := strings.Split(name, "_")
	last := words[len(words)-1]
	hasAny := func(list string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return isListed(word, list) })
	}
	switch {
	case !consistsOf(name, capitals+digits+"_") || words[0] == "":
		return false // shells and npm give meaning to names in lower case
	case isListed(last, "ENV ENVIRONMENT STAGE MODE") && !choosesProtectedFile(value):
		return false
	case isListed(name, wordNames), len(name) == 1:
		return strings.Trim(value, alphanumeric+"-_") == "" || name == "TZ" && consistsOf(value, letters+"_/")
	case name == "SESSION_PATH" || name == "COOKIE_PATH":
		return value == "/"
	case hasAny(codeWords) || last == "CACHE" || last == "ROOT":
		return false
	case isListed(name, credentialNames):
		return !isListed(name, "GIT_* CORDON_*")
	case isListed(name, toolNames):
		return false
	case isListed(name, appNames):
		return true
	case hasAny(checkWords):
		return false
	case isListed(last, addressWords):
		return isLocalAddress(value)
	case isListed(last, "PREFIX VERSION DRIVER"):
		return strings.Trim(value, alphanumeric+"-_.:") == "" && !isListed(value, ".* -*") // no path, and no command
	case isListed(last, dataWords):
		return !strings.Contains(value, "://") && !isListed(value, "/* .* ~* -*")
	}
	// Many old tools have a name of one word, such as CC or IFS.
	return len(words) > 1 && isSwitch(value)
}

// choosesProtectedFile is for a value such as "test", which makes tools load .env.test. Any command can write
// .env.example.
func choosesProtectedFile(stage string) bool {
	return strings.Trim(stage, alphanumeric+"-_") == "" && paths.IsDotenv(".env."+stage)
}

func isSwitch(value string) bool {
	isNumber := strings.Trim(value, digits+".") == "" && !strings.HasPrefix(value, ".")
	return isNumber || isListed(strings.ToLower(value), "true false yes no on off null")
}

// isLocalAddress is true for no address, for this machine, and for the domains that are kept for examples.
func isLocalAddress(value string) bool {
	for address := range strings.SplitSeq(value, ",") {
		if scheme, rest, found := strings.Cut(address, "://"); found && consistsOf(scheme, alphanumeric+"+") {
			address = rest
		}
		authority, _, _ := strings.Cut(address, "/")
		host, port, _ := strings.Cut(authority[strings.LastIndex(authority, "@")+1:], ":")
		isLocal := isListed(host, "localhost 127.0.0.1 0.0.0.0 example.com *.example.com example.org")
		isPlain := !strings.ContainsAny(authority, "#?$ ") && strings.Trim(port, digits) == ""
		if address != "" && (!isLocal || !isPlain) {
			return false
		}
	}
	return true
}
