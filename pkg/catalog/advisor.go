package catalog

import "fmt"

// ReadSpotAdvisor reads AWS's spot-advisor-data.json, for the Bands of a cost.Advice.
func ReadSpotAdvisor(path, region string) (map[string]int, error) {
	var file struct {
		Regions map[string]map[string]map[string]struct {
			Band int `json:"r"`
		} `json:"spot_advisor"`
	}
	if err := readReply("", path, &file); err != nil {
		return nil, err
	}
	bands := map[string]int{}
	for name, entry := range file.Regions[region]["Linux"] {
		if bands[name] = entry.Band; entry.Band < 0 || entry.Band > 4 {
			return nil, fmt.Errorf("%s: spot_advisor.%s.Linux.%s.r: %d is not from 0 to 4", path, region, name, entry.Band)
		}
	}
	if len(bands) == 0 {
		return nil, fmt.Errorf("%s: spot_advisor.%s.Linux is missing or empty; give the Spot Instance Advisor's spot-advisor-data.json", path, region)
	}
	return bands, nil
}
