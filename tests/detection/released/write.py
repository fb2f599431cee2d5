"""How the files beside this one were made. It runs in a checkout of release 0.1.0 (578b4f0), and not in today's.

python write.py FOLDER
"""

import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from utopia.engine.inference import load_detector
from utopia.engine.saved import SavedDetector
from utopia.tracking.motion_model import MotionModel

from utopia.datasets.toy import toy_video
from utopia.engine.runner import build_runner, load_config

out, work = Path(sys.argv[1]), tempfile.mkdtemp()
narrow = {
    "detector.backbone.base_channels": 8,
    "detector.backbone.stem_channels": 16,
    "detector.neck.in_channels": [16],
    "detector.neck.out_channels": 8,
    "detector.rpn_head.in_channels": 8,
    "detector.rpn_head.feat_channels": 8,
    "detector.roi_head.bbox_roi_extractor.out_channels": 8,
    "detector.roi_head.bbox_head.in_channels": 8,
    "detector.roi_head.bbox_head.fc_out_channels": 24,
    "track_head.roi_extractor.out_channels": 8,
    "track_head.embed_head.in_channels": 8,
    "track_head.embed_head.fc_out_channels": 8,
    "precision": "float32",
}
options = {"work_dir": work, "data_root": work, "train_cfg.max_iters": 400, "optim_wrapper.optimizer.lr": 5e-3}
options |= {f"model.network.{key}": value for key, value in narrow.items()}
build_runner(load_config("configs/toy/aug.py", options)).train()
shutil.copy(Path(work, "iter_400.pth"), out / "checkpoint.pth")
replace(SavedDetector.load(Path(work)), odds=2.0).save(out / "model")
MotionModel.resolve(None).save(out / "model")

frame = toy_video("day", 400, 20)[0][-1]
cv2.imwrite(str(out / "frame.png"), frame)
for name in ("checkpoint.pth", "model"):
    (found,) = load_detector(out / name).detect([frame])
    np.savez_compressed(out / f"{Path(name).stem}-found.npz", rows=found.rows, embeddings=found.embeddings)
