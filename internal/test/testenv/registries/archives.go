package registries

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"io"
	"maps"
	"slices"
)

type files map[string]string

func (f files) tar() []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(f[name])), Format: tar.FormatUSTAR})
		_, _ = io.WriteString(w, f[name])
	}
	_ = w.Close()
	return out.Bytes()
}

func (f files) zip() []byte {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		header := &zip.FileHeader{Name: name}
		header.SetMode(0o755)
		file, _ := w.CreateHeader(header)
		_, _ = io.WriteString(file, f[name])
	}
	_ = w.Close()
	return out.Bytes()
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func gemArchive(name, version string) []byte {
	const form = `--- !ruby/object:Gem::Specification
name: %s
version: !ruby/object:Gem::Version
  version: %s
platform: ruby
authors: [tests]
summary: a gem
files: [lib/it.rb]
require_paths: [lib]
dependencies: []
date: 2020-01-01 00:00:00.000000000 Z
specification_version: 4
`
	return files{
		"metadata.gz": string(gzipped(fmt.Appendf(nil, form, name, version))),
		"data.tar.gz": string(gzipped(files{"lib/it.rb": ""}.tar())),
	}.tar()
}

// gemSpec is a Gem::Specification in Ruby's Marshal format, which is a list of 19 fields in a string.
func gemSpec(name, version string) []byte {
	sized := func(text string) string {
		if len(text) < 123 {
			return string([]byte{byte(len(text) + 5)}) + text
		}
		return string([]byte{2, byte(len(text)), byte(len(text) >> 8)}) + text
	}
	text := func(value string) string { return `"` + sized(value) }
	object := func(class, value string) string { return "U:" + sized(class) + "[\x06" + value }
	anyVersion := object("Gem::Requirement", "[\x06[\x07"+text(">=")+object("Gem::Version", text("0")))
	fields := "\x04\x08[\x18" + text("3.0.0") + "i\x09" + text(name) + object("Gem::Version",
		text(version)) + text("2020-01-01") + text("a gem") +
		anyVersion + anyVersion + text("ruby") + "[\x00" + text("") + "0[\x00" + "00T" + text("ruby") + "[\x00{\x00"
	var out bytes.Buffer
	w := zlib.NewWriter(&out)
	_, _ = io.WriteString(w, "\x04\x08u:"+sized("Gem::Specification")+sized(fields))
	_ = w.Close()
	return out.Bytes()
}
