package presets

import (
	"encoding/xml"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
	"github.com/cordon/cordon/internal/feature/secret"
)

// mavenSettings is the part of Maven's settings.xml that is copied into the sandbox. It has no servers or proxies,
// which hold the logins.
type mavenSettings struct {
	XMLName        xml.Name       `xml:"settings"`
	Offline        string         `xml:"offline,omitempty"`
	Mirrors        []mavenMirror  `xml:"mirrors>mirror"`
	Profiles       []mavenProfile `xml:"profiles>profile"`
	ActiveProfiles []string       `xml:"activeProfiles>activeProfile"`
	PluginGroups   []string       `xml:"pluginGroups>pluginGroup"`
}

type mavenMirror struct {
	ID       string `xml:"id,omitempty"`
	MirrorOf string `xml:"mirrorOf"`
	URL      string `xml:"url"`
	Blocked  string `xml:"blocked,omitempty"`
}

type mavenProfile struct {
	ID         string `xml:"id,omitempty"`
	Activation *struct {
		ByDefault string       `xml:"activeByDefault,omitempty"`
		JDK       string       `xml:"jdk,omitempty"`
		OS        *mavenFields `xml:"os"`
		Property  *mavenFields `xml:"property"`
		File      *mavenFields `xml:"file"`
	} `xml:"activation"`
	Properties         mavenFields       `xml:"properties"`
	Repositories       []mavenRepository `xml:"repositories>repository"`
	PluginRepositories []mavenRepository `xml:"pluginRepositories>pluginRepository"`
}

type mavenRepository struct {
	ID        string       `xml:"id,omitempty"`
	URL       string       `xml:"url"`
	Releases  *mavenFields `xml:"releases"`
	Snapshots *mavenFields `xml:"snapshots"`
}

// mavenFields is an element whose children hold only text.
type mavenFields struct {
	All []mavenField `xml:",any"`
}

type mavenField struct {
	XMLName xml.Name
	Value   string `xml:",chardata"`
}

// MarshalXML leaves out the namespace that the field was read with.
func (f mavenField) MarshalXML(out *xml.Encoder, _ xml.StartElement) error {
	return out.EncodeElement(f.Value, xml.StartElement{Name: xml.Name{Local: f.XMLName.Local}})
}

var mavenCentral = []string{"repo.maven.apache.org", "repo1.maven.org"}

// blockedURL is what Maven itself gives a mirror that only blocks.
const blockedURL = "http://0.0.0.0/"

// mavenFile is in the home.
const mavenFile = ".m2/settings.xml"

// globalMavenFile returns the settings of the Maven that is installed, or "".
func (s *search) globalMavenFile() string {
	program, _ := s.findTool("mvn")
	if program == "" {
		return ""
	}
	top := path.Dir(path.Dir(hostfs.Resolve(program).Path))
	return firstExisting(top+"/conf/settings.xml", top+"/libexec/conf/settings.xml")
}

func (s *search) maven() {
	user, isSet := s.readMavenFile(s.PathVariable("", mavenFile))
	if isSet {
		s.Preset.Home[mavenFile] = formatXML(user)
	}
	name := s.globalMavenFile()
	global, _ := s.readMavenFile(name)
	// The sandbox shows that file as it is, unless it has a login.
	var logins struct {
		Servers []struct{} `xml:"servers>server"`
		Proxies []struct{} `xml:"proxies>proxy"`
	}
	if s.readXML(name, &logins) && len(logins.Servers)+len(logins.Proxies) > 0 {
		s.Files[name] = formatXML(global)
	}
	if !slices.ContainsFunc(slices.Concat(user.Mirrors, global.Mirrors), mavenMirror.replacesCentral) {
		s.addDefaults(mavenCentral...)
	}
	s.setEnv(s.addURL(s.variable("MVNW_REPOURL")), "MVNW_REPOURL")
}

// readMavenFile adds a file's servers to the preset, and returns what the sandbox may see of it.
func (s *search) readMavenFile(name string) (file mavenSettings, isRead bool) {
	if !s.readXML(name, &file) {
		return mavenSettings{}, false
	}
	for i, mirror := range file.Mirrors {
		file.Mirrors[i].URL = blockedURL
		if strings.TrimSpace(mirror.Blocked) != "true" {
			file.Mirrors[i].URL = s.addMavenURL(mirror.URL, name, mavenFields{})
		}
	}
	file.Mirrors = slices.DeleteFunc(file.Mirrors, func(m mavenMirror) bool { return m.URL == "" })
	for i := range file.Profiles {
		profile := &file.Profiles[i]
		profile.Repositories = s.addMavenRepositories(profile.Repositories, name, profile.Properties)
		profile.PluginRepositories = s.addMavenRepositories(profile.PluginRepositories, name, profile.Properties)
		profile.Properties.All = slices.DeleteFunc(profile.Properties.All, mavenField.mayBeSecret)
	}
	return file, true
}

func (s *search) addMavenRepositories(given []mavenRepository, file string, own mavenFields) (kept []mavenRepository) {
	for _, repository := range given {
		if repository.URL = s.addMavenURL(repository.URL, file, own); repository.URL != "" {
			kept = append(kept, repository)
		}
	}
	return kept
}

// addMavenURL is addURL for an address that may refer to variables, or to its profile's properties.
func (s *search) addMavenURL(address, file string, properties mavenFields) string {
	address = os.Expand(strings.TrimSpace(address), func(name string) string {
		i := slices.IndexFunc(properties.All, func(f mavenField) bool { return f.XMLName.Local == name })
		if variable, isVariable := strings.CutPrefix(name, "env."); isVariable {
			return "${" + variable + "}"
		}
		if i < 0 || !strings.Contains(properties.All[i].Value, "://") {
			return secretMark
		}
		return strings.ReplaceAll(strings.TrimSpace(properties.All[i].Value), "${env.", "${")
	})
	return s.addURL(setting{s.expandURL(address), file})
}

// mayBeSecret is false only for the properties of Maven's own plugins that are not named like secrets.
func (f mavenField) mayBeSecret() bool {
	name := f.XMLName.Local
	isKnown := slices.ContainsFunc([]string{"maven.", "project.", "java.", "skip", "download"}, func(p string) bool {
		return strings.HasPrefix(name, p)
	})
	return !isKnown || secret.NamesSecret(name) || mentionsSecret(name+" "+f.Value)
}

func (m mavenMirror) replacesCentral() bool {
	patterns := strings.FieldsFunc(m.MirrorOf, func(r rune) bool { return strings.ContainsRune(", \t\n", r) })
	covers := func(pattern string) bool { return pattern == "*" || pattern == "external:*" || pattern == "central" }
	return slices.ContainsFunc(patterns, covers) && !slices.Contains(patterns, "!central")
}
