# The pipeline's steps. With no variables they are the demo's. Between `prepare` and `export` comes
#     litgpt pretrain --config config_hub/pretrain/demo.yaml

CONFIG ?= config_hub/prepare/demo.yaml
RUN ?= out/demo/run
# The export and the report lie beside the demo's run, and are named after any other.
BESIDE := $(if $(filter out/demo/run,$(RUN:/=)),out/demo/,$(RUN:/=)-)
MODEL ?= $(BESIDE)hf
TASKS ?= heldout,smoke

# For a whole system: SMALL=1 DATA=DIR, OUT=DIR, and ARGS="--plan" or any other option of `litkiln run`.
# Its steps are in config_hub/systems/.
SYSTEMS := $(filter-out demo,$(basename $(notdir $(wildcard config_hub/systems/*.yaml))))
SIZE = $(if $(filter 1 true yes,$(SMALL)),--small,$(if $(filter-out 0 false no,$(SMALL)),$(error SMALL must be 1 or 0)))
OPTIONS = $(if $(OUT),--out "$(OUT)") $(ARGS)

.PHONY: demo $(SYSTEMS) prepare export eval report

demo: $(INSTALLED)
	$(BIN)litkiln demo $(OPTIONS)

$(SYSTEMS): $(INSTALLED)
	$(BIN)litkiln run $@ $(SIZE) $(if $(DATA),--data "$(DATA)") $(OPTIONS)

prepare: $(INSTALLED)
	$(BIN)litkiln prepare --config "$(CONFIG)"

export: $(INSTALLED)
	$(BIN)litkiln export "$(RUN)" "$(MODEL)"

eval: $(INSTALLED)
	$(BIN)litkiln eval "$(MODEL)" --tasks "$(TASKS)"

report: $(INSTALLED)
	$(BIN)litkiln report "$(RUN)" --out "$(BESIDE)report.html"
