# Retraining on a Prefect work pool. Set PREFECT_API_URL, then, in this folder:
#   prefect work-pool create evenodds --type process
#   EVENODDS_WORKSPACE="$PWD" prefect deploy --all
#   prefect worker start --pool evenodds
# The worker needs evenodds installed, and this folder at the same path.
name: evenodds
pull:
  - prefect.deployments.steps.set_working_directory:
      directory: "{{ $EVENODDS_WORKSPACE }}"
deployments:
  - name: nightly
    entrypoint: evenodds.flows.retrain:retrain
    parameters:
      root: "{{ $EVENODDS_WORKSPACE }}"
    work_pool:
      name: evenodds
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC
