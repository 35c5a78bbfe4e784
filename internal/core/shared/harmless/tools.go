package harmless

import (
	"errors"
	"slices"
	"strings"
)

// toolFormats ends with the files that are known only by their extension, so it must be searched last.
func toolFormats() []format {
	return []format{
		{files: ".yarnrc.yml", parse: parseYAML, allowed: yarnConfig, veto: noLockfileHeader},
		{files: ".cargo/config.toml", parse: parseTOML, allowed: cargoConfig},
		{
			files: `mise.toml .mise.toml mise.*.toml .mise.*.toml mise/config.toml .mise/config.toml`,
			parse: parseTOML, allowed: miseConfig,
		},
		{files: "rust-toolchain.toml", parse: parseTOML, allowed: rustToolchain},
		{files: ".pre-commit-config.yaml .pre-commit-config.yml", parse: parseYAML, allowed: preCommitConfig},
		{files: lefthookFiles("yml") + lefthookFiles("yaml"), parse: parseYAML, allowed: lefthookConfig},
		{files: lefthookFiles("toml"), parse: parseTOML, allowed: lefthookConfig},
		{files: lefthookFiles("json"), parse: parseJSON, allowed: lefthookConfig},
		{files: "*.json", parse: parseJSON},
		{files: "*.jsonc", parse: parseJSONC},
		{files: "*.toml", parse: parseTOML},
		{files: "*.yml *.yaml", parse: parseYAML},
	}
}

func yarnConfig() allowlist {
	return slices.Concat(
		allow(oneOf("node-modules pnpm pnp"), `nodeLinker`),
		allow(isChoice, `
			enableColors enableHyperlinks enableProgressBars enableTimers enableMessageNames enableTips
			progressBarStyle preferInteractive preferTruncatedLines compressionLevel nmHoistingLimits
			httpTimeout httpRetry networkConcurrency`),
		allow(func(n *node) bool { return isFlag(n) && n.text == "false" }, `enableTelemetry`),
		allow(func(n *node) bool { return isString(n) && isRangePrefix(n.text) }, `defaultSemverRangePrefix`),
	)
}

func isRangePrefix(text string) bool { return text == "" || text == "^" || text == "~" }

// noLockfileHeader refuses the comment "# yarn lockfile v1", after which Yarn uses another parser.
func noLockfileHeader(old, text string) error {
	for line := range strings.Lines(strings.ToLower(old + "\n" + text)) {
		if strings.HasSuffix(strings.Join(strings.Fields(line), " "), "yarn lockfile v1") {
			return errors.New("it has the header of a lock file")
		}
	}
	return nil
}

func cargoConfig() allowlist {
	return slices.Concat(
		allow(isCount, `build/jobs net/retry http/timeout term/progress/width profile/*/codegen-units`),
		allow(isFlag, `build/incremental term/quiet term/verbose term/unicode term/hyperlinks profile/*/incremental`),
		allow(oneOf("auto always never"), `term/color term/progress/when future-incompat-report/frequency`),
		allow(isChoice, `profile/*/opt-level profile/*/debug profile/*/lto profile/*/strip`),
	)
}

// rustToolchain leaves out "path". A channel that is a word names a release, or a toolchain that the user has linked.
func rustToolchain() allowlist {
	keys := slices.Concat(allow(isWord, `channel profile`), allow(listOf(isWord), `components targets`))
	return keys.under("toolchain")
}

const coreTools = `node nodejs python go golang ruby rust java bun deno zig erlang elixir`

// miseConfig has only tools that are built into mise. Other names bring plugins, and other versions can be paths,
// git refs or templates.
func miseConfig() allowlist {
	isRelease := func(n *node) bool { return isString(n) && (isVersion(n) || isListed(n.text, "latest lts")) }
	tools := allow(either(isRelease, listOf(isRelease)), coreTools)
	return append(tools.under("tools"), allow(isRelease, `min_version`)...)
}

// preCommitConfig leaves out "files", "exclude" and "stages", which switch checks off.
func preCommitConfig() allowlist {
	return slices.Concat(
		allow(isFlag, `fail_fast repos/#/hooks/#/verbose`),
		allow(isVersion, `minimum_pre_commit_version`),
		allow(isText, `repos/#/hooks/#/name repos/#/hooks/#/description`),
		allow(isText, `ci/autofix_commit_msg ci/autoupdate_commit_msg`),
		allow(oneOf("weekly monthly quarterly"), `ci/autoupdate_schedule`),
	)
}

func lefthookFiles(extension string) string {
	return strings.ReplaceAll("lefthook.X .lefthook.X lefthook-local.X .lefthook-local.X ", "X", extension)
}

func lefthookConfig() allowlist {
	return slices.Concat(
		allow(isFlag, `colors no_tty`),
		allow(isVersion, `min_version`),
		allow(either(isFlag, listOf(isWord)), `output skip_output`),
	)
}
