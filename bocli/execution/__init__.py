"""Running trials. `driver` schedules many, `trial` owns one, and the modules here run one job, locally or on Slurm."""
