"""Every model of Chaiken et al., fitted to a site's training patients and judged on its test patients."""
