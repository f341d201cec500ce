package lint

import (
	"io"
	"net/url"
	"slices"
	"strings"
)

// These types are the part of SARIF 2.1.0 that a report needs.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name  string      `json:"name"`
				Rules []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		ColumnKind string        `json:"columnKind"`
		Results    []sarifResult `json:"results"`
	}
	sarifRule struct {
		ID               string    `json:"id"`
		ShortDescription sarifText `json:"shortDescription"`
		Help             sarifText `json:"help"`
	}
	sarifResult struct {
		RuleID           string          `json:"ruleId"`
		RuleIndex        int             `json:"ruleIndex"`
		Level            string          `json:"level"`
		Message          sarifText       `json:"message"`
		Locations        []sarifLocation `json:"locations,omitempty"`
		RelatedLocations []sarifLocation `json:"relatedLocations,omitempty"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
	sarifLocation struct {
		ID               int `json:"id,omitempty"`
		PhysicalLocation struct {
			ArtifactLocation struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region sarifRegion `json:"region"`
		} `json:"physicalLocation"`
		Message sarifText `json:"message,omitzero"`
	}
	sarifRegion struct {
		StartLine   int `json:"startLine"`
		StartColumn int `json:"startColumn"`
		EndLine     int `json:"endLine"`
		EndColumn   int `json:"endColumn"`
	}
)

// WriteSARIF writes the report as a SARIF 2.1.0 log.
func (r *Report) WriteSARIF(w io.Writer) error {
	run := sarifRun{ColumnKind: "unicodeCodePoints", Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name = "umwelt"
	driver.Rules = []sarifRule{{"error", sarifText{"A world or a policy has an error"}, sarifText{"An error cannot be silenced."}}}
	for _, k := range Kinds() {
		driver.Rules = append(driver.Rules, sarifRule{k.ID, sarifText{k.Summary}, sarifText{"See " + Link(k.ID) + " in umwelt's manual."}})
	}
	for _, f := range r.findings {
		index := max(slices.IndexFunc(driver.Rules, func(rule sarifRule) bool { return rule.ID == f.ID }), 0)
		result := sarifResult{RuleID: driver.Rules[index].ID, RuleIndex: index, Level: f.Severity}
		if f.File != "" {
			result.Locations = []sarifLocation{locate(f.note)}
		}
		lines := []string{f.Message}
		for i, n := range f.Notes {
			if n.File == "" {
				lines = append(lines, "note: "+n.Message)
				continue
			}
			related := locate(n)
			related.ID, related.Message = i+1, plain(n.Message)
			result.RelatedLocations = append(result.RelatedLocations, related)
		}
		result.Message = plain(strings.Join(append(lines, f.advice()...), "\n"))
		run.Results = append(run.Results, result)
	}
	return encode(w, sarifLog{"https://json.schemastore.org/sarif-2.1.0.json", "2.1.0", []sarifRun{run}})
}

// plain escapes what SARIF reads in plain text: brackets make a link, and
// braces a placeholder.
func plain(text string) sarifText {
	return sarifText{strings.NewReplacer(`\`, `\\`, "[", `\[`, "]", `\]`, "{", "{{", "}", "}}").Replace(text)}
}

func locate(n note) sarifLocation {
	var l sarifLocation
	l.PhysicalLocation.ArtifactLocation.URI = (&url.URL{Path: n.File}).String()
	l.PhysicalLocation.Region = sarifRegion{n.Line, n.Column, n.EndLine, n.EndColumn}
	return l
}
