commands += []
