"""Repeated comparisons of treatments and models on identical splits."""

# Each is a `design.Preset`.
PRESETS = {
    "fairbalance": "evenodds.study.fairbalance:PRESET",
    "faces": "evenodds.study.faces:PRESET",
    "mistreatment": "evenodds.study.mistreatment:PRESET",
}
