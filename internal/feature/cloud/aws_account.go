package cloud

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"strings"
	"time"

	"github.com/aws/smithy-go/aws-http-auth/credentials"

	"github.com/cordon/cordon/internal/core/shared/hostfs"
)

// AWSProfile returns the settings of a profile, from both of AWS's files. With no name, AWS_PROFILE chooses.
func (h Host) AWSProfile(name string) (map[string]string, error) {
	name = cmp.Or(name, h.Getenv("AWS_PROFILE"), "default")
	settings := map[string]string{}
	for _, file := range []struct{ variable, name, prefix string }{
		{"AWS_CONFIG_FILE", "config", "profile "}, {"AWS_SHARED_CREDENTIALS_FILE", "credentials", ""},
	} {
		data, err := h.ReadFile(cmp.Or(h.Getenv(file.variable), path.Join(h.Home, ".aws", file.name)))
		if err != nil && !hostfs.IsAbsent(err) {
			return nil, err
		}
		if name == "default" {
			maps.Copy(settings, iniSection(string(data), name))
		}
		maps.Copy(settings, iniSection(string(data), file.prefix+name))
	}
	return settings, nil
}

// iniSection returns the keys of a section, without those that are nested under one of them.
func iniSection(text, section string) map[string]string {
	settings := map[string]string{}
	isInside, isNested := false, false
	for line := range strings.Lines(hostfs.PlainText(text)) {
		isIndented := line[0] == ' ' || line[0] == '\t'
		for _, mark := range []string{" #", " ;", "\t#", "\t;"} {
			line, _, _ = strings.Cut(line, mark)
		}
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		if header, isHeader := strings.CutPrefix(line, "["); isHeader {
			header, _, _ = strings.Cut(header, "]")
			words := strings.Fields(strings.ReplaceAll(header, `"`, ""))
			isInside, isNested = strings.Join(words, " ") == section, false
			continue
		}
		key, value, _ := strings.Cut(line, "=")
		if !isInside || (isNested && isIndented) {
			continue
		}
		value = strings.TrimSpace(value)
		isNested = value == ""
		settings[strings.ToLower(strings.TrimSpace(key))] = value
	}
	return settings
}

// awsKeys finds the keys as AWS's SDKs do. A profile that the agent names outranks the variables.
func (h Host) awsKeys(profile string) (keys credentials.Credentials, err error) {
	keys = credentials.Credentials{
		AccessKeyID: h.Getenv("AWS_ACCESS_KEY_ID"), SecretAccessKey: h.Getenv("AWS_SECRET_ACCESS_KEY"),
		SessionToken: h.Getenv("AWS_SESSION_TOKEN"),
	}
	if profile == "" && keys.AccessKeyID != "" && keys.SecretAccessKey != "" {
		return keys, nil
	}
	settings, err := h.AWSProfile(profile)
	if err != nil {
		return keys, err
	}
	export := []string{"aws", "configure", "export-credentials", "--format", "process"}
	if profile != "" {
		export = append(export, "--profile="+profile)
	}
	isRole := settings["role_arn"] != ""
	switch {
	case strings.Contains(strings.ToLower(settings["credential_source"]), "ec"): // Ec2InstanceMetadata, EcsContainer
	case !isRole && settings["aws_access_key_id"] != "" && settings["aws_secret_access_key"] != "":
		return credentials.Credentials{
			AccessKeyID: settings["aws_access_key_id"], SecretAccessKey: settings["aws_secret_access_key"],
			SessionToken: settings["aws_session_token"],
			Expires:      time.Now().Add(5 * time.Minute), // tools write short-lived keys to that file too
		}, nil
	case !isRole && settings["credential_process"] != "":
		return h.printedAWSKeys([]string{"/bin/sh", "-c", settings["credential_process"]})
	case isRole, settings["sso_session"]+settings["sso_start_url"]+settings["login_session"] != "",
		h.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "":
		return h.printedAWSKeys(export)
	}
	return keys, fmt.Errorf("there are no AWS keys in the variables or in the profile %q, and Cordon asks no "+
		"metadata service; set AWS_BEARER_TOKEN_BEDROCK or AWS_PROFILE, or export the keys",
		cmp.Or(profile, h.Getenv("AWS_PROFILE"), "default"))
}

// printedAWSKeys takes the format of credential_process, or that of `aws sts`.
func (h Host) printedAWSKeys(argv []string) (credentials.Credentials, error) {
	out, err := h.Run(argv, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=")
	if err != nil {
		return credentials.Credentials{}, fmt.Errorf("cannot get your AWS keys: %w", err)
	}
	type keys struct{ AccessKeyID, SecretAccessKey, SessionToken, Expiration string }
	var printed struct {
		keys
		Credentials keys
	}
	_ = json.Unmarshal(out, &printed) // its error could quote a key
	found := cmp.Or(printed.Credentials, printed.keys)
	if found.AccessKeyID == "" || found.SecretAccessKey == "" {
		return credentials.Credentials{}, errors.New("the command for your AWS keys printed no JSON with " +
			"AccessKeyId and SecretAccessKey; try it outside Cordon")
	}
	expires, err := time.Parse(time.RFC3339, found.Expiration)
	if err != nil {
		expires = time.Now().Add(15 * time.Minute)
	}
	return credentials.Credentials{
		AccessKeyID: found.AccessKeyID, SecretAccessKey: found.SecretAccessKey, SessionToken: found.SessionToken,
		Expires: expires,
	}, nil
}
