package harmless

import "slices"

func editorFormats() []format {
	return []format{
		{files: ".vscode/settings.json", parse: parseJSONC, allowed: vscodeSettings},
		{files: ".vscode/extensions.json", parse: parseJSONC, allowed: vscodeExtensions},
		{files: "*.code-snippets .vscode/snippets/*.json .zed/snippets/*.json", parse: parseJSONC, allowed: snippets},
		{files: "*.code-workspace", parse: parseJSONC, allowed: vscodeWorkspace},
		{files: ".zed/settings.json", parse: parseJSONC, allowed: zedSettings},
		{files: "devcontainer.json .devcontainer.json", parse: parseJSONC, allowed: devcontainer},
		{files: ".vscode/tasks.json .vscode/launch.json .vscode/mcp.json .zed/*.json", parse: parseJSONC},
	}
}

// vscodeSettings has keys only in their dotted form. A nested one, such as "editor": {}, replaces its dotted siblings.
func vscodeSettings() allowlist {
	list := slices.Concat(
		allow(isChoice, `
			editor.tabSize editor.indentSize editor.insertSpaces editor.detectIndentation editor.autoIndent
			editor.trimAutoWhitespace editor.useTabStops editor.wordWrap editor.wordWrapColumn editor.wrappingIndent
			editor.formatOnSave editor.formatOnSaveMode editor.formatOnPaste editor.formatOnType
			editor.fontSize editor.fontWeight editor.fontLigatures editor.lineHeight editor.letterSpacing
			editor.lineNumbers editor.renderWhitespace editor.renderLineHighlight editor.renderFinalNewline
			editor.cursorStyle editor.cursorBlinking editor.smoothScrolling editor.scrollBeyondLastLine
			editor.folding editor.foldingStrategy editor.showFoldingControls editor.matchBrackets editor.linkedEditing
			editor.autoClosingBrackets editor.autoClosingQuotes editor.colorDecorators editor.codeLens
			editor.minimap.enabled editor.minimap.side editor.minimap.maxColumn editor.minimap.renderCharacters
			editor.guides.* editor.bracketPairColorization.* editor.stickyScroll.* editor.inlayHints.* editor.suggest.*
			editor.semanticHighlighting.enabled editor.quickSuggestions editor.quickSuggestions/*
			editor.suggestSelection editor.snippetSuggestions editor.tabCompletion editor.wordBasedSuggestions
			editor.codeActionsOnSave/source.fixAll* editor.codeActionsOnSave/source.organizeImports*
			editor.codeActionsOnSave/source.sortImports editor.codeActionsOnSave/source.addMissingImports*
			diffEditor.ignoreTrimWhitespace diffEditor.renderSideBySide breadcrumbs.enabled
			files.encoding files.autoGuessEncoding files.insertFinalNewline files.trimFinalNewlines
			files.trimTrailingWhitespace files.associations/* files.exclude/* files.watcherExclude/*
			search.exclude/* search.useIgnoreFiles search.useGlobalIgnoreFiles search.useParentIgnoreFiles
			search.smartCase search.showLineNumbers
			explorer.compactFolders explorer.sortOrder explorer.excludeGitIgnore explorer.fileNesting.enabled
			explorer.fileNesting.expand workbench.tree.indent workbench.editor.labelFormat
			workbench.editor.enablePreview emmet.includeLanguages/* emmet.triggerExpansionOnTab
			javascript.format.* typescript.format.* javascript.inlayHints.* typescript.inlayHints.*
			javascript.preferences.quoteStyle typescript.preferences.quoteStyle
			javascript.preferences.importModuleSpecifier* typescript.preferences.importModuleSpecifier*
			javascript.updateImportsOnFileMove.enabled typescript.updateImportsOnFileMove.enabled
			typescript.preferences.preferTypeOnlyAutoImports
			html.format.* css.format.* css.lint.* scss.lint.* less.lint.* css.validate scss.validate less.validate
			json.format.enable json.format.keepLines yaml.format.enable yaml.format.singleQuote
			prettier.tabWidth prettier.useTabs prettier.printWidth prettier.semi prettier.singleQuote
			prettier.jsxSingleQuote prettier.trailingComma prettier.bracketSpacing prettier.arrowParens
			prettier.endOfLine prettier.proseWrap python.analysis.typeCheckingMode python.analysis.autoImportCompletions
			cSpell.enabled cSpell.caseSensitive cSpell.allowCompoundWords cSpell.minWordLength`),
		allow(isText, `
			editor.fontFamily workbench.colorTheme workbench.iconTheme cSpell.language`),
		allow(isString, `explorer.fileNesting.patterns/* files.exclude/*/when search.exclude/*/when`),
		allow(isLineEnd, `files.eol`),
		allow(isColor, `workbench.colorCustomizations/* peacock.color`),
		allow(listOf(isCount), `editor.rulers`),
		allow(listOf(isString), `cSpell.words cSpell.ignoreWords cSpell.flagWords cSpell.userWords cSpell.ignorePaths`),
	)
	return append(list, list.under("[*]")...)
}

func isLineEnd(n *node) bool {
	return isString(n) && (n.text == "\n" || n.text == "\r\n" || n.text == "auto")
}

func isColor(n *node) bool { return isString(n) && consistsOf(n.text, "#abcdefABCDEF"+digits) }

// vscodeExtensions lets a file suggest extensions. The editor installs none without being asked.
func vscodeExtensions() allowlist {
	return allow(listOf(isWord), `recommendations unwantedRecommendations`)
}

func snippets() allowlist {
	return slices.Concat(
		allow(either(isString, listOf(isString)), `*/prefix */body */description */scope`),
		allow(isFlag, `*/isFileTemplate`),
	)
}

// vscodeWorkspace takes no folder but its own, since another would bring its settings and tasks along.
func vscodeWorkspace() allowlist {
	isOwnFolder := func(n *node) bool {
		path := n.members["path"]
		return len(n.keys) == 1 && path != nil && oneOf(".")(path)
	}
	return slices.Concat(
		vscodeSettings().under("settings"),
		vscodeExtensions().under("extensions"),
		allow(listOf(isOwnFolder), `folders`),
		allow(isText, `folders/#/name`),
	)
}

func zedSettings() allowlist {
	list := slices.Concat(
		allow(isChoice, `
			tab_size hard_tabs soft_wrap preferred_line_length show_wrap_guides show_whitespaces auto_indent
			auto_indent_on_paste use_autoclose use_auto_surround extend_comment_on_newline
			remove_trailing_whitespace_on_save ensure_final_newline_on_save indent_guides/* inlay_hints/*`),
		allow(oneOf("on off"), `format_on_save`), // it can also name a program
		allow(listOf(isCount), `wrap_guides`),
	)
	return slices.Concat(list, list.under("languages/*"), allow(listOf(isText), `file_types/*`))
}

func devcontainer() allowlist {
	return slices.Concat(
		allow(isText, `name portsAttributes/*/label`),
		vscodeSettings().under("customizations/vscode/settings"),
	)
}
