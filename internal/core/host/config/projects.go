package config

// ProjectNames returns the project files of the profiles in the user's config, whichever agent each is for.
func (c *Config) ProjectNames() (names []string) {
	for _, profile := range c.Profiles {
		names = append(names, profile.ProjectNames...)
	}
	return names
}

// ProjectNames is Config.ProjectNames, and reads none of the workspace's files.
func (s Sources) ProjectNames(host Host) ([]string, error) {
	c, err := s.newConfig(host)
	if err == nil {
		err = c.loadTrusted(s.File)
	}
	if err != nil {
		return nil, err
	}
	return c.ProjectNames(), nil
}
