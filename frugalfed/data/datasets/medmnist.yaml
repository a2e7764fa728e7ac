# The single-label 2D sets of MedMNIST, as published at https://zenodo.org/records/10519652:
# the classes in the order of their numbers, and each file's MD5.
pathmnist:
  classes:
    - adipose
    - background
    - debris
    - lymphocytes
    - mucus
    - smooth muscle
    - normal colon mucosa
    - cancer-associated stroma
    - colorectal adenocarcinoma epithelium
  files:
    pathmnist: a8b06965200029087d5bd730944a56c1
    pathmnist_64: 55aa9c1e0525abe5a6b9d8343a507616
    pathmnist_128: ac42d08fb904d92c244187169d1fd1d9
    pathmnist_224: 2c51a510bcdc9cf8ddb2af93af1eadec
dermamnist:
  classes:
    - actinic keratoses and intraepithelial carcinoma
    - basal cell carcinoma
    - benign keratosis-like lesions
    - dermatofibroma
    - melanoma
    - melanocytic nevi
    - vascular lesions
  files:
    dermamnist: 0744692d530f8e62ec473284d019b0c7
    dermamnist_64: b70a2f5635c6199aeaa28c31d7202e1f
    dermamnist_128: 2defd784463fa5243564e855ed717de1
    dermamnist_224: 8974907d8e169bef5f5b96bc506ae45d
octmnist:
  classes:
    - choroidal neovascularization
    - diabetic macular edema
    - drusen
    - normal
  files:
    octmnist: c68d92d5b585d8d81f7112f81e2d0842
    octmnist_64: e229e9440236b774d9f0dfef9d07bdaf
    octmnist_128: 0a97e76651ace45c5d943ee3f65b63ae
    octmnist_224: abc493b6d529d5de7569faaef2773ba3
pneumoniamnist:
  classes:
    - normal
    - pneumonia
  files:
    pneumoniamnist: 28209eda62fecd6e6a2d98b1501bb15f
    pneumoniamnist_64: 8f4eceb4ccffa70c672198ea285246c6
    pneumoniamnist_128: 05b46931834c231683c68f40c47b2971
    pneumoniamnist_224: d6a3c71de1b945ea11211b03746c1fe1
retinamnist:
  classes:
    - "0"
    - "1"
    - "2"
    - "3"
    - "4"
  files:
    retinamnist: bd4c0672f1bba3e3a89f0e4e876791e4
    retinamnist_64: afda852cc34dcda56f86ad2b2457dbcc
    retinamnist_128: e48e916a24454daf90583d4e6efb1a18
    retinamnist_224: eae7e3b6f3fcbda4ae613ebdcbe35348
breastmnist:
  classes:
    - malignant
    - "normal, benign"
  files:
    breastmnist: 750601b1f35ba3300ea97c75c52ff8f6
    breastmnist_64: 742edef2a1fd1524b2efff4bd7ba9364
    breastmnist_128: 363e4b3f8d712e9b5de15470a2aaadf1
    breastmnist_224: b56378a6eefa9fed602bb16d192d4c8b
bloodmnist:
  classes:
    - basophil
    - eosinophil
    - erythroblast
    - "immature granulocytes(myelocytes, metamyelocytes and promyelocytes)"
    - lymphocyte
    - monocyte
    - neutrophil
    - platelet
  files:
    bloodmnist: 7053d0359d879ad8a5505303e11de1dc
    bloodmnist_64: 2b94928a2ae4916078ca51e05b6b800b
    bloodmnist_128: adace1e0ed228fccda1f39692059dd4c
    bloodmnist_224: b718ff6835fcbdb22ba9eacccd7b2601
tissuemnist:
  classes:
    - "Collecting Duct, Connecting Tubule"
    - Distal Convoluted Tubule
    - Glomerular endothelial cells
    - Interstitial endothelial cells
    - Leukocytes
    - Podocytes
    - Proximal Tubule Segments
    - Thick Ascending Limb
  files:
    tissuemnist: ebe78ee8b05294063de985d821c1c34b
    tissuemnist_64: 123ece2eba09d0aa5d698fda57103344
    tissuemnist_128: 61b955355d7425a89687b06cca3ce0c2
    tissuemnist_224: b077128c4a949f0a4eb01517f9037b9c
organamnist:
  classes:
    - bladder
    - femur-left
    - femur-right
    - heart
    - kidney-left
    - kidney-right
    - liver
    - lung-left
    - lung-right
    - pancreas
    - spleen
  files:
    organamnist: 68e3f8846a6bd62f0c9bf841c0d9eacc
    organamnist_64: 2dcccc29b88e6da5a01161ef20cda288
    organamnist_128: eeae80d0a227a8d099027e1b3cfd3b60
    organamnist_224: 50747347e05c87dd3aaf92c49f9f3170
organcmnist:
  classes:
    - bladder
    - femur-left
    - femur-right
    - heart
    - kidney-left
    - kidney-right
    - liver
    - lung-left
    - lung-right
    - pancreas
    - spleen
  files:
    organcmnist: b9ceb9546e10131b32923c5bbeaea2b1
    organcmnist_64: 3ce34a8724ea6f548e6db4744d03b6a9
    organcmnist_128: 773c1f009daa3fe5d9a2a201b2a7ed94
    organcmnist_224: 050f5e875dc056f6768abf94ec9995d1
organsmnist:
  classes:
    - bladder
    - femur-left
    - femur-right
    - heart
    - kidney-left
    - kidney-right
    - liver
    - lung-left
    - lung-right
    - pancreas
    - spleen
  files:
    organsmnist: 9ab87b696fb54e2a387ebe992d6ed5f1
    organsmnist_64: 53a6d115339d874c25e309a994ff46d3
    organsmnist_128: ded0c5fa01a95dc4978b956f613e9b8e
    organsmnist_224: b354719e553fbbb2513d5533f52a4cb1
