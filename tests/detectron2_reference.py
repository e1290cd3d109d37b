"""Run in detectron2's environment: writes weights as its model zoo stores them, and then what
its own inference computes with them. Usage: detectron2_reference.py SHORT_SIDE PHOTO…"""

import pickle
import sys

import numpy as np
import torch
from detectron2 import model_zoo, modeling
from PIL import Image

config = model_zoo.get_config("COCO-Detection/faster_rcnn_R_101_C4_3x.yaml")
config.merge_from_list(["MODEL.DEVICE", "cpu", "MODEL.RPN.POST_NMS_TOPK_TEST", 12])
config.MODEL.ROI_HEADS.SCORE_THRESH_TEST = 0.0
torch.manual_seed(0)
model = modeling.build_model(config).eval()
for name, value in model.state_dict().items():  # so that values stay within float16
    if name.endswith(("conv3.norm.weight", "stem.conv1.norm.weight")):
        value.fill_(0.1)
with open("weights.pkl", "wb") as file:
    pickle.dump({"model": {k: v.numpy() for k, v in model.state_dict().items()}}, file, protocol=2)

seen, results = [], {}
model.roi_heads.box_predictor.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
for number, path in enumerate(sys.argv[2:]):
    photo = Image.open(path).convert("RGB")
    size = [round(side * int(sys.argv[1]) / min(photo.size)) for side in photo.size]
    bgr = np.array(photo.resize(size, Image.Resampling.BILINEAR))[..., ::-1].copy()
    with torch.no_grad():
        found = model([{"image": torch.from_numpy(bgr).permute(2, 0, 1).float()}])[0]["instances"]
    results[f"features{number}"] = seen[-1].numpy()
    results[f"box{number}"] = found.pred_boxes.tensor[0].numpy() / (size * 2)
    results[f"score{number}"] = found.scores[0].numpy()
np.savez("expected.npz", **results)
