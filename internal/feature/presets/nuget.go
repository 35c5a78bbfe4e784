package presets

import (
	"cmp"
	"encoding/xml"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// nugetConfig is the part of NuGet.Config that is copied into the sandbox.
type nugetConfig struct {
	XMLName  xml.Name     `xml:"configuration"`
	Sources  nugetSection `xml:"packageSources"`
	Disabled nugetSection `xml:"disabledPackageSources"`
	Mapping  nugetSection `xml:"packageSourceMapping"`
}

type nugetSection struct {
	Items []nugetItem `xml:",any"`
}

// nugetItem is an <add>, a <clear> or a <packageSource>.
type nugetItem struct {
	XMLName  xml.Name
	Key      string `xml:"key,attr,omitempty"`
	Value    string `xml:"value,attr,omitempty"`
	Protocol string `xml:"protocolVersion,attr,omitempty"`
	Insecure string `xml:"allowInsecureConnections,attr,omitempty"`
	Packages []struct {
		Pattern string `xml:"pattern,attr"`
	} `xml:"package"`

	origin string
}

// merge applies the section of a file that outranks those before it.
func (section *nugetSection) merge(later nugetSection, origin string) {
	for _, item := range later.Items {
		item.origin = origin
		item.XMLName.Space = ""
		i := section.index(item.Key)
		switch kind := item.XMLName.Local; {
		case kind == "clear":
			section.Items = nil
		case kind != "add" && kind != "packageSource":
		case i >= 0:
			section.Items[i] = item
		default:
			section.Items = append(section.Items, item)
		}
	}
}

func (section *nugetSection) index(key string) int {
	return slices.IndexFunc(section.Items, func(item nugetItem) bool { return strings.EqualFold(item.Key, key) })
}

// nugetFiles lists NuGet's config files outside the workspace. A later file overrides an earlier one.
func (s *search) nugetFiles(user string) (names []string) {
	const mostFiles = 100
	machine := cmp.Or(s.PathVariable("NUGET_COMMON_APPLICATION_DATA", ""), "/etc/opt") + "/NuGet/Config"
	for _, dir := range []string{machine, path.Dir(user) + "/config"} {
		entries, _, _ := hostfs.List(dir, mostFiles)
		for _, entry := range entries {
			if strings.EqualFold(path.Ext(entry.Name()), ".config") {
				names = append(names, path.Join(dir, entry.Name()))
			}
		}
	}
	var above []string
	for dir := s.Workspace; path.Dir(dir) != dir; {
		dir = path.Dir(dir)
		in := func(name string) string { return path.Join(dir, name) }
		above = append(above, firstExisting(in("nuget.config"), in("NuGet.config"), in("NuGet.Config")))
	}
	slices.Reverse(above)
	return slices.Concat(names, []string{user}, above)
}

// nugetFile is in the home.
const nugetFile = ".nuget/NuGet/NuGet.Config"

func (s *search) nuget() {
	var merged nugetConfig
	user := cmp.Or(s.PathVariable("DOTNET_CLI_HOME", ""), s.Host.Home, "/nonexistent") + "/" + nugetFile
	if !exists(user) { // NuGet would make one with this source
		const public = "https://api.nuget.org/v3/index.json"
		merged.Sources.Items = []nugetItem{{XMLName: xml.Name{Local: "add"}, Key: "nuget.org", Value: public}}
	}
	isSet := false
	for _, name := range s.nugetFiles(user) {
		var file nugetConfig
		if s.readXML(name, &file) {
			isSet = true
			merged.Sources.merge(file.Sources, name)
			merged.Disabled.merge(file.Disabled, name)
			merged.Mapping.merge(file.Mapping, name)
		}
	}
	sources := []nugetItem{{XMLName: xml.Name{Local: "clear"}}}
	for _, source := range merged.Sources.Items {
		if source.Value = s.addNuGetSource(source, merged.Disabled.index(source.Key) >= 0); source.Value != "" {
			sources = append(sources, source)
		}
	}
	if isSet {
		merged.Sources.Items = sources
		s.Preset.Home[nugetFile] = formatXML(merged)
		// An earlier command may have made its own file in the home. This one outranks that, but not the project's.
		s.Files["/nuget.config"] = formatXML(merged)
	} else {
		s.addDefaults(nugetHosts...)
	}
	// Neither the servers of revoked certificates nor those for telemetry are in reach.
	s.Env["NUGET_CERT_REVOCATION_MODE"] = "offline"
	s.Env["DOTNET_CLI_TELEMETRY_OPTOUT"] = "1"
}

var nugetHosts = []string{
	"api.nuget.org", "www.nuget.org", "globalcdn.nuget.org", "azuresearch-usnc.nuget.org", "azuresearch-ussc.nuget.org",
}

// addNuGetSource is addURL for a source, which may be a folder, and may refer to variables as %NAME%.
func (s *search) addNuGetSource(source nugetItem, isDisabled bool) string {
	address := strings.TrimSpace(source.Value)
	if path.IsAbs(address) {
		return address // NuGet says so if the sandbox does not show it
	}
	if isDisabled {
		return ""
	}
	parts := strings.Split(address, "%")
	for i := 1; i < len(parts)-1; i++ {
		if _, isVariable := s.Getenv(parts[i]); isVariable {
			address = strings.Replace(address, "%"+parts[i]+"%", "${"+parts[i]+"}", 1)
		}
	}
	address = s.expandURL(address)
	if _, target, _ := parseURL(address); slices.Contains(nugetHosts, target.Name) {
		s.addDefaults(nugetHosts...)
	}
	return s.addURL(setting{address, source.origin})
}
